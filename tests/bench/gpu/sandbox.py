# SPDX-License-Identifier: GPL-3.0-or-later
"""A systemd of its own, over a throw-away copy of this machine's files. It shares the GPUs and the network.

So the benchmark needs no running systemd, and leaves no unit, user or package on the machine.
"""

from __future__ import annotations

import os
import re
import shutil
import signal
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import cgroups
from lab.processes import LabError, run, wait_for

from .layout import INSIDE, WORK

_GROUP = "gpu-bench"
_SCRATCH = WORK / "scratch"
_ROOT = _SCRATCH / "root"
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "nvidia*", "nvidia-caps/*")
# The machine's own units must not run a second time, so these start empty.
_EMPTIED = ("run", "etc/systemd", "usr/lib/systemd/system", "usr/lib/systemd/system-generators", "var/log")
_ON_ITS_OWN = "[Unit]\nDefaultDependencies=no\n"
_UNITS = {
    **dict.fromkeys((f"{name}.target" for name in ("sysinit", "basic", "shutdown", "network-online")), _ON_ITS_OWN),
    "multi-user.target": f"{_ON_ITS_OWN}Wants=systemd-journald.service\nAfter=systemd-journald.service\n",
    "systemd-journald.socket": f"{_ON_ITS_OWN}[Socket]\nListenStream=/run/systemd/journal/stdout\n"
    "ListenDatagram=/run/systemd/journal/socket\nPassCredentials=yes\n",
    "systemd-journald.service": f"{_ON_ITS_OWN}Requires=systemd-journald.socket\nAfter=systemd-journald.socket\n"
    "[Service]\nType=notify\nExecStart=/usr/lib/systemd/systemd-journald\nStandardOutput=null\n",
}


@contextmanager
def running() -> Iterator[list[str]]:
    """Yields the words that run a command inside."""
    log = WORK / "sandbox.log"
    log.write_text("")
    _SCRATCH.mkdir(exist_ok=True)
    namespaces = ["--mount", "--pid", "--ipc", "--uts", "--cgroup", "--fork"]
    for ending in _ENDINGS:
        signal.signal(ending, signal.default_int_handler)
    cgroups.kill(_GROUP)
    cgroups.spawn(_GROUP, ["unshare", *namespaces, sys.executable, "-m", __name__], log)
    try:
        enter = [
            "nsenter",
            f"--target={wait_for(lambda: _init(log), 'the sandbox to start')}",
            "--all",
            "--root",
            "--wd",
        ]
        booted = [*enter, "systemctl", "is-active", "--quiet", "multi-user.target"]
        wait_for(lambda: not subprocess.run(booted, capture_output=True, check=False).returncode, "systemd to boot")
        yield enter
    finally:
        # A second signal must not leave a server on the GPU.
        for ending in _ENDINGS:
            signal.signal(ending, signal.SIG_IGN)
        cgroups.kill(_GROUP)


def _init(log: Path) -> int | None:
    if not cgroups.populated(_GROUP):
        raise LabError(f"the sandbox did not start:\n{log.read_text()[-3000:]}")
    members = cgroups.LAB / _GROUP / "init.scope/cgroup.procs"
    pids = members.read_text().split() if members.exists() else []
    return next((int(pid) for pid in pids if Path(f"/proc/{pid}/comm").read_text() == "systemd\n"), None)


def _mount(kind: str, target: str, *options: str) -> None:
    (_ROOT / target).mkdir(parents=True, exist_ok=True)
    run("mount", "-t", kind, *options, kind, _ROOT / target)


def _bind(source: Path, target: str) -> None:
    (_ROOT / target).mkdir(parents=True, exist_ok=True)
    run("mount", "--bind", source, _ROOT / target)


def _copy_the_machine() -> None:
    """Each file system gets an overlay in memory. A mounted file, or what takes no overlay, is read-only."""
    listing = run("findmnt", "--raw", "--noheadings", "--output=TARGET")
    points = {re.sub(r"\\x(..)", lambda code: chr(int(code[1], 16)), line) for line in listing.splitlines()}
    run("mount", "-t", "tmpfs", "tmpfs", _SCRATCH)
    _ROOT.mkdir()
    for number, point in enumerate(sorted(points)):
        target = _ROOT / point[1:]
        if re.match(r"/(proc|sys|dev|run|snap|var/lib/docker)(/|$)", point) or not target.exists():
            continue
        upper, work = _SCRATCH / f"upper{number}", _SCRATCH / f"work{number}"
        upper.mkdir()
        work.mkdir()
        shutil.copymode(point, upper)
        try:
            run("mount", "-t", "overlay", "-o", f"lowerdir={point},upperdir={upper},workdir={work}", "overlay", target)
        except LabError:
            run("mount", "--bind", "-o", "ro", point, target)


def _add_kernel_folders() -> None:
    _mount("proc", "proc")
    run("mount", "--bind", "-o", "ro", _ROOT / "proc/sys", _ROOT / "proc/sys")
    _mount("sysfs", "sys", "-o", "ro")
    # Bound, not mounted again: that would reset the hierarchy's options for the whole machine.
    _bind(cgroups.LAB / _GROUP, "sys/fs/cgroup")
    _mount("tmpfs", "dev", "-o", "mode=755")
    _mount("tmpfs", "dev/shm")
    for device in (path for pattern in _DEVICES for path in Path("/dev").glob(pattern) if path.is_char_device()):
        node = _ROOT / device.relative_to("/")
        node.parent.mkdir(exist_ok=True)
        os.mknod(node, stat.S_IFCHR, device.stat().st_rdev)
        node.chmod(0o666)


def _add_systemd() -> None:
    bundled = WORK / "bundle/systemd"
    for file in filter(Path.is_file, bundled.rglob("*")):
        target = _ROOT / file.relative_to(bundled)
        # Other programs need the machine's own libraries.
        if not (target.exists() and ".so" in file.name):
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            shutil.copy(file, target)
    if not (_ROOT / "usr/lib/systemd/systemd").exists():
        raise LabError("this machine has no systemd: run `make bench-gpu-bundle` elsewhere, and bring the bundle")
    for folder in _EMPTIED:
        _mount("tmpfs", folder, "-o", "mode=755")
    (_ROOT / "etc/systemd/system").mkdir()
    (_ROOT / "etc/systemd/journald.conf").write_text("[Journal]\nReadKMsg=no\nAudit=no\n")
    for name, text in _UNITS.items():
        (_ROOT / "usr/lib/systemd/system" / name).write_text(text)


def _register_the_driver() -> None:
    """A container image finds the driver through variables, which a unit does not inherit."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").replace(":", "\n")
    (_ROOT / "etc/ld.so.conf.d/000-bench.conf").write_text(f"{folders}\n")
    run("chroot", _ROOT, "/sbin/ldconfig", "-X")
    link = _ROOT / "usr/local/bin/nvidia-smi"
    if (program := shutil.which("nvidia-smi")) and not os.path.lexists(link):
        link.symlink_to(program)


def _boot() -> None:
    """Runs as the first process of the new namespaces."""
    _copy_the_machine()
    _add_kernel_folders()
    _add_systemd()
    _register_the_driver()
    _bind(WORK, str(INSIDE)[1:])
    for name in ("opt/gpufleet", "var/lib/gpufleet", "var/cache/gpufleet"):
        _mount("tmpfs", name, "-o", "mode=755")
    (WORK / "software").mkdir(exist_ok=True)
    _bind(WORK / "software", "opt/gpufleet")
    # It usually leads into /run.
    resolver = Path("/etc/resolv.conf").resolve()
    if resolver.is_relative_to("/run") and resolver.exists():
        (_ROOT / resolver.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(resolver, _ROOT / resolver.relative_to("/"))
    os.chdir(_ROOT)
    run("mount", "--move", ".", "/")
    os.chroot(".")
    os.execve("/usr/lib/systemd/systemd", ["systemd", "--unit=multi-user.target"], {"container": "gpu-bench"})


if __name__ == "__main__":
    _boot()
