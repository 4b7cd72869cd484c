# SPDX-License-Identifier: GPL-3.0-or-later
"""Where the collection keeps things on a host."""

from __future__ import annotations

from pathlib import Path

STATE = Path("/var/lib/gpufleet")
MODELS = STATE / "models"
VOLATILE = Path("/run/gpufleet")
CACHES = Path("/var/cache/gpufleet")
SOFTWARE = Path("/opt/gpufleet")
UNITS = Path("/etc/systemd/system")
VOLATILE_UNITS = Path("/run/systemd/system")
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
