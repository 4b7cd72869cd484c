# SPDX-License-Identifier: GPL-3.0-or-later
"""Where the lab keeps things. Each checkout has a lab of its own."""

from __future__ import annotations

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SOURCE = Path(__file__).resolve().parent
CHECKOUT = SOURCE.parents[1]
BUILD = CHECKOUT / "build"
STATE = BUILD / "lab"
SHARE = STATE / "share"  # /lab on every host, read-only
SOFTWARE = STATE / "software"  # for each image, the /opt/gpufleet that its hosts share
HOSTS = STATE / "hosts"
SSH_KEY = STATE / "id_ed25519"
SSH_CONFIG = STATE / "ssh_config"

NAME = "gpufleet-" + hashlib.sha256(bytes(CHECKOUT)).hexdigest()[:8]
SOCKETS = Path("/run") / NAME  # a socket's path must be short, and a checkout's need not be


@contextmanager
def lock(name: str) -> Iterator[None]:
    """Let several commands use one lab at once."""
    STATE.mkdir(parents=True, exist_ok=True)
    with (STATE / f"{name}.lock").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
