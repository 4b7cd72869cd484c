# SPDX-License-Identifier: GPL-3.0-or-later
"""The collection keeps its files on a host in these places."""

from __future__ import annotations

from pathlib import Path

STATE = Path("/var/lib/gpufleet")
MODELS = STATE / "models"
SERVICES = STATE / "sglang"
HANDOVER = STATE / "handover.json"
VOLATILE = Path("/run/gpufleet")
PREPARED = VOLATILE / "prepared"
CACHES = Path("/var/cache/gpufleet")
SOFTWARE = Path("/opt/gpufleet")
UNITS = Path("/etc/systemd/system")
SECOND_NAMES = Path("/usr/local/lib/systemd/system")
VOLATILE_UNITS = Path("/run/systemd/system")
# systemd reads this folder before /etc, and a boot empties it.
CLAIMS = Path("/run/systemd/system.control")
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
