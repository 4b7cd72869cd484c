# SPDX-License-Identifier: GPL-3.0-or-later
"""Install Debian packages."""

from __future__ import annotations

import os
from collections.abc import Sequence

from .._commands import run
from .._report import Report

_APT = ["apt-get", "--quiet", "--yes", "--option=DPkg::Lock::Timeout=300"]


def ensure(names: Sequence[str], report: Report) -> None:
    """Install the missing packages, and upgrade none of the others."""
    if not names:
        return
    listing = run(["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", "--", *names], check=False)
    missing = [name for name in names if f"{name} installed" not in listing.stdout.splitlines()]
    if missing:
        report.say(f"installing {', '.join(missing)}")
        # needrestart would restart the very server that must keep serving.
        env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
        # One unreachable source must not matter when the others have the packages.
        run([*_APT, "update"], check=False, env=env)
        report.run([*_APT, "install", "--no-install-recommends", "--", *missing], lambda: "apt", env=env)
