# SPDX-License-Identifier: GPL-3.0-or-later
"""What is dangerous about a hand-written unit."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .._secrets import is_secret_flag
from .._systemd.configuration import Configuration
from .discovery import with_scripts

_KILL_BY_NAME = re.compile(
    r"^[^#\n]*(\b(pkill|killall)\b|\bfuser\b.*-\w*k|\bkill\b.*\b(pgrep|pidof|lsof)\b|\bxargs\b.*\bkill\b)", re.M
)
HOOKS = ("ExecStartPre", "ExecStart", "ExecStartPost", "ExecStop", "ExecStopPost")


def kills_by_name(words: list[str]) -> bool:
    return bool(_KILL_BY_NAME.search(with_scripts(words)))


def killing_hooks(configuration: Configuration) -> list[str]:
    return [hook for hook in HOOKS if any(kills_by_name(words) for words, _flags in configuration.commands(hook))]


def find(configuration: Configuration, args: Mapping[str, Any], entry: Mapping[str, Any]) -> list[str]:
    """`args` are those on the command line itself."""
    found = [
        f"{hook} kills by name (pkill or the like), which hits every SGLang on the host. It is not carried over."
        for hook in killing_hooks(configuration)
    ]
    found += [
        f"--{name} is on the command line, where every user can read it." for name in args if is_secret_flag(name)
    ]
    if entry.get("allow_unauthenticated"):
        found.append(f"It listens on {entry['host']} with no key, so anyone who can reach it can use it.")
    if configuration.value("KillMode") in ("process", "none"):
        found.append(f"KillMode={configuration.value('KillMode')} leaves workers on the GPUs after a stop.")
    return found


def is_exposed(host: str) -> bool:
    with suppress(ValueError):
        return not ipaddress.ip_address(host).is_loopback
    return host != "localhost"
