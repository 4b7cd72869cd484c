# SPDX-License-Identifier: GPL-3.0-or-later
"""Root file systems. Hosts are overlays on them."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .layout import SSH_KEY, STATE, lock
from .network import PROXY
from .processes import run

_BASE = "systemd,systemd-sysv,libpam-systemd,dbus,openssh-server,ca-certificates,iproute2,procps,python3"
# What tests use, and what a rollout would otherwise install on every new host.
_TOOLS = "curl,git,nftables,python3-apt,g++,libnuma1,ninja-build,numactl,python3-dev,python3-venv"
_DEBIAN_KEYS = "/usr/share/keyrings/debian-archive-keyring.gpg"
# The first two act on the whole kernel; the timers would take the CPU or apt's lock in the middle of a test.
_MASKED = ("systemd-binfmt.service", "systemd-sysctl.service", "apt-daily.timer", "apt-daily-upgrade.timer")
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


@dataclass(frozen=True)
class System:
    suite: str
    # As its template comes, with no compiler or other tool.
    bare: bool = False
    ubuntu: bool = False


SYSTEMS = {
    "debian12": System("bookworm"),
    "debian13": System("trixie"),
    "bare-debian12": System("bookworm", bare=True),
    "bare-debian13": System("trixie", bare=True),
    "bare-ubuntu22": System("jammy", bare=True, ubuntu=True),
    "bare-ubuntu24": System("noble", bare=True, ubuntu=True),
}


def image(name: str) -> Path:
    """Return the root file system of one of SYSTEMS, building it the first time."""
    system = SYSTEMS[name]

    def build(root: Path) -> None:
        print(f"Building the root file system {name}", flush=True)
        options = ["--variant=apt", f"--include={_BASE}{'' if system.bare else f',{_TOOLS}'}"]
        if system.ubuntu:
            keys = unpacked("ubuntu-keyring") / "usr/share/keyrings/ubuntu-archive-keyring.gpg"
            options += [f"--keyring={keys}", "--components=main,universe"]
        _bootstrap(system.suite, root, options)
        _configure(root)

    return _built_once(name, build)


def unpacked(package: str) -> Path:
    """A folder with the files of a package of Debian 13."""
    options = ["--variant=extract", "--components=main,contrib,non-free,non-free-firmware", f"--include={package}"]
    return _built_once(f"package-{package}", lambda root: _bootstrap("trixie", root, options))


def _built_once(name: str, build: Callable[[Path], None]) -> Path:
    root = STATE / "images" / name
    with lock(name):
        if not root.exists():
            partial = root.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            build(partial)
            partial.rename(root)
    return root


def _bootstrap(suite: str, root: Path, options: list[str]) -> None:
    run(
        "mmdebstrap",
        "--mode=root",
        f"--keyring={_DEBIAN_KEYS}",
        '--aptopt=Acquire::Check-Valid-Until "false"',
        '--aptopt=APT::Sandbox::User "root"',  # apt's own user may not be able to enter the checkout
        "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "locale", "man")),
        *options,
        suite,
        root,
    )


def _configure(root: Path) -> None:
    environment = {
        "https_proxy": PROXY,
        **dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"), "/etc/ssl/lab.crt"),
        **{name: value for name, value in os.environ.items() if name.startswith("HF_HUB_")},
    }
    files = {
        "etc/environment": "".join(f"{name}={value}\n" for name, value in environment.items()),
        "etc/apt/apt.conf.d/50lab": f'Acquire::http::Proxy "{PROXY}";\n',
        "etc/ssl/lab.crt": Path(_CERTIFICATES).read_text(encoding="utf-8"),  # trust what this machine trusts
        "etc/machine-id": "",
        "etc/resolv.conf": "",  # the lab has no name server, and asking this machine's would hang
        "root/.ssh/authorized_keys": SSH_KEY.with_suffix(".pub").read_text(),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).unlink(missing_ok=True)
        (root / name).write_text(text)
    (root / "var/lib/dbus/machine-id").unlink(missing_ok=True)
    for unit in _MASKED:
        (root / "etc/systemd/system" / unit).symlink_to("/dev/null")
