# SPDX-License-Identifier: GPL-3.0-or-later
"""The flag that gives a server its launch gate."""

from __future__ import annotations

FLAG = "gated-launch-port"


def split(command: list[str]) -> tuple[list[str], int | None]:
    """A running server's command line without the gate that it was started with, and that gate's port."""
    return (command[:-2], int(command[-1])) if command[-2:-1] == [f"--{FLAG}"] else (command, None)
