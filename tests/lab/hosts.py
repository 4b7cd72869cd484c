# SPDX-License-Identifier: GPL-3.0-or-later
"""Lab hosts: LXC containers with systemd and sshd."""

from __future__ import annotations

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import cgroups, network
from .images import image
from .layout import HOSTS, SHARE, SOFTWARE, SSH_CONFIG, lock
from .processes import LabError, run, wait_for

DEMO_HOST = "lab1"
_DEMO_ADDRESS = f"{network.SUBNET}.11"  # as in inventories/lab

# LXC gets a mount namespace in which /sys belongs to the lab's network and /sys/fs/cgroup is pure cgroup2, as on
# Proxmox. The hierarchy is bound, not mounted again: that would reset its options for the whole machine.
_LXC_START = """
mount --bind "$1" "$2/cgroup"
mount -t sysfs sysfs /sys
mount --move "$2/cgroup" /sys/fs/cgroup
exec lxc-start --foreground --lxcpath "$2/.." --name "$3"
"""


@dataclass(frozen=True)
class Host:
    name: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9-]*", self.name):
            raise LabError(f"{self.name!r} is not a host name: use lowercase letters, digits and hyphens")

    @property
    def folder(self) -> Path:
        return HOSTS / self.name

    @property
    def address(self) -> str:
        return (self.folder / "address").read_text()

    @property
    def running(self) -> bool:
        return cgroups.populated(self._group)

    @property
    def cgroup(self) -> Path:
        """What the running host sees as /sys/fs/cgroup."""
        return cgroups.LAB / self._group / f"lxc.payload.{self.name}"

    @property
    def root(self) -> Path:
        """The running host's files, for watching them without the cost of ssh."""
        init = self.cgroup / "init.scope/cgroup.procs"
        return Path("/proc", str(min(map(int, init.read_text().split()))), "root")

    @property
    def _group(self) -> str:
        return f"host-{self.name}"

    def create(self, system: str = "debian12", own_runtimes: bool = False) -> Host:
        """Boot a fresh host, in place of any other of this name."""
        root = image(system)
        self.remove()
        with lock("hosts"):
            address = self._free_address()
            for name in ("cgroup", "delta/etc"):
                (self.folder / name).mkdir(parents=True)
            (self.folder / "address").write_text(address)
        (self.folder / "ssh_config").write_text(f"Host {self.name}\n    HostName {address}\n")
        (self.folder / "delta/etc/hostname").write_text(f"{self.name}\n")
        (self.folder / "delta/etc/hosts").write_text(f"127.0.0.1 localhost {self.name}\n")
        (self.folder / "config").write_text(self._lxc_config(root, own_runtimes))
        return self.boot()

    def boot(self) -> Host:
        if not self.folder.exists():
            raise LabError(f"there is no host {self.name}")
        if not self.running:
            self.kill()  # a host that shut itself down leaves its cgroups
            start = ["unshare", "--mount", "sh", "-ec", _LXC_START, "sh", cgroups.UNIFIED, self.folder, self.name]
            cgroups.spawn(self._group, [*network.ENTER, *start], self.folder / "console.log")
        wait_for(self._booted, f"{self.name} to boot; see {self.folder / 'console.log'}")
        return self

    def kill(self) -> None:
        """Cut the power. The disk stays."""
        cgroups.kill(self._group)
        if self.folder.exists():
            self.disconnect()

    def disconnect(self) -> None:
        """Close the shared ssh connection, and with it the login session."""
        subprocess.run(["ssh", "-F", SSH_CONFIG, "-O", "exit", self.name], capture_output=True, check=False)

    def remove(self) -> None:
        self.kill()
        if self.folder.exists():
            shutil.rmtree(self.folder)

    def ssh(self, *command: str) -> list[str]:
        """The command line that runs a shell command on the host."""
        return [*network.ENTER, "ssh", "-F", str(SSH_CONFIG), self.name, *command]

    def shell(self, command: str) -> str:
        return run(*self.ssh(command))

    def _booted(self) -> bool:
        if not self.running:
            raise LabError(f"{self.name} did not start:\n{(self.folder / 'console.log').read_text()[-2000:]}")
        state = subprocess.run(
            self.ssh("systemctl is-system-running --wait"), stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
        return state.stdout.strip() in (b"running", b"degraded")

    def _free_address(self) -> str:
        if self.name == DEMO_HOST:
            return _DEMO_ADDRESS
        taken = {host.address for host in all_hosts()}
        return next(address for last in range(20, 255) if (address := f"{network.SUBNET}.{last}") not in taken)

    def _lxc_config(self, root: Path, own_runtimes: bool) -> str:
        mounts = {SHARE: "lab none bind,ro"} | (
            {} if own_runtimes else {SOFTWARE / root.name: "opt/gpufleet none bind"}
        )
        for source in mounts:
            source.mkdir(parents=True, exist_ok=True)
        hardware_address = ":".join(f"{int(part):02x}" for part in self.address.split("."))
        settings = [
            ("include", "/usr/share/lxc/config/common.conf"),
            ("uts.name", self.name),
            ("rootfs.path", f"overlay:{root}:{self.folder}/delta"),
            ("cgroup.relative", 1),
            ("apparmor.profile", "unconfined"),
            ("tty.max", 0),
            ("mount.auto", ""),
            ("mount.auto", "proc:mixed sys:mixed cgroup:rw:force"),
            *(("mount.entry", f"{_escape_mount(source)} {target},create=dir") for source, target in mounts.items()),
            ("net.0.type", "veth"),
            ("net.0.link", network.BRIDGE),
            ("net.0.flags", "up"),
            ("net.0.hwaddr", f"02:00:{hardware_address}"),
            ("net.0.ipv4.address", f"{self.address}/24"),
        ]
        return "".join(f"lxc.{key} = {value}\n" for key, value in settings)


def all_hosts() -> list[Host]:
    return [Host(path.parent.name) for path in sorted(HOSTS.glob("*/address"))]


def _escape_mount(path: Path) -> str:
    return str(path).replace(" ", r"\040")
