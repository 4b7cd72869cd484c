# SPDX-License-Identifier: GPL-3.0-or-later
"""Debian root file systems. Hosts are overlays on them."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .layout import SSH_KEY, STATE, lock
from .network import PROXY
from .processes import run

SUITES = {12: "bookworm", 13: "trixie"}
_PACKAGES = (
    "systemd,systemd-sysv,libpam-systemd,dbus,openssh-server,ca-certificates,curl,git,iproute2,nftables,procps,"
    "python3,python3-apt,"
    # What the sglang_runtime role would otherwise install on every new host.
    "g++,libnuma1,ninja-build,numactl,python3-dev,python3-venv"
)
# The first two act on the whole kernel; the timers would take the CPU or apt's lock in the middle of a test.
_MASKED = ("systemd-binfmt.service", "systemd-sysctl.service", "apt-daily.timer", "apt-daily-upgrade.timer")
_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def image(debian: int) -> Path:
    """Return the root file system of a Debian release, building it the first time."""
    root = STATE / "images" / f"debian{debian}"
    with lock(root.name):
        if not root.exists():
            print(f"Building a Debian {debian} root file system", flush=True)
            partial = root.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            _bootstrap(SUITES[debian], partial)
            _configure(partial)
            partial.rename(root)
    return root


def _bootstrap(suite: str, root: Path) -> None:
    run(
        "mmdebstrap",
        "--mode=root",
        "--variant=apt",
        "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg",
        '--aptopt=Acquire::Check-Valid-Until "false"',
        '--aptopt=APT::Sandbox::User "root"',  # apt's own user may not be able to enter the checkout
        "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "locale", "man")),
        f"--include={_PACKAGES}",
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
