# SPDX-License-Identifier: GPL-3.0-or-later
"""The options of one service."""

from __future__ import annotations

from typing import Any

from .._checks.expectations import EXPECT_OPTIONS
from .._runtime import recipe

# No defaults here: an option that was left out must be told from one that was given.
SERVICE: dict[str, dict[str, Any]] = {
    "name": {"type": "str"},
    "state": {"type": "str", "choices": ["started", "stopped", "restarted", "absent"]},
    "model": {"type": "str"},
    "model_revision": {"type": "str"},
    "version": {"type": "raw"},
    "python": {"type": "str"},
    "runtime": {"type": "dict", "options": recipe.OPTIONS},
    "user": {"type": "str"},
    "host": {"type": "str"},
    "port": {"type": "int"},
    "api_key": {"type": "raw", "no_log": True},
    "allow_unauthenticated": {"type": "bool"},
    "reasoning_parser": {"type": "raw"},
    "tool_call_parser": {"type": "raw"},
    "args": {"type": "dict"},
    "env": {"type": "dict"},
    "gpus": {"type": "list", "elements": "raw"},
    "share_gpus": {"type": "bool"},
    "numa_node": {"type": "int"},
    "unit": {"type": "dict"},
    "drain_timeout": {"type": "int"},
    "stall_timeout": {"type": "int"},
    "standby": {"type": "bool"},
    "expect": {"type": "dict", "options": EXPECT_OPTIONS},
}
