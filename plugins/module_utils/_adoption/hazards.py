# SPDX-License-Identifier: GPL-3.0-or-later
"""A hand-written unit can be dangerous in these ways."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from .._secrets import Redactor
from .._sglang.flags import is_secret
from .._systemd.configuration import Configuration

_COMMENT = re.compile(r"(^|\s)#.*")
_KILL_BY_NAME = re.compile(r"\b(pkill|killall)\b|\bfuser\b.*-\w*k|\bxargs\b.*\bkill\b")
# With a plain kill anywhere in the same text, these come to the same.
_SEARCH = re.compile(r"\b(pgrep|pidof|lsof|netstat|ss -\w*p|ps( -| aux| ax))|\bnvidia-smi\b.*(compute-apps|pmon|grep)")
_LARGEST_SCRIPT = 1 << 20
HOOKS = ("ExecStartPre", "ExecStart", "ExecStartPost", "ExecStop", "ExecStopPost")


def with_scripts(words: list[str]) -> str:
    """Return a command, followed by the text of the shell scripts that it names."""
    paths = [path for word in words for path in word.split() if path.startswith("/") and os.path.isfile(path)]
    texts = []
    for path in paths:
        with open(path, "rb") as file:
            head = file.readline(200)
            if re.match(rb"#!.*sh\b", head) or path.endswith(".sh"):
                texts.append(os.fsdecode(head + file.read(_LARGEST_SCRIPT)))
    return "\n".join([" ".join(words), *texts])


def kills_by_name(words: list[str]) -> bool:
    text = _COMMENT.sub("", with_scripts(words))
    return bool(_KILL_BY_NAME.search(text) or (re.search(r"\bkill\b", text) and _SEARCH.search(text)))


def killing_hooks(configuration: Configuration) -> list[str]:
    return [hook for hook in HOOKS if any(kills_by_name(words) for words, _flags in configuration.commands(hook))]


def find(configuration: Configuration, args: Mapping[str, Any], entry: Mapping[str, Any]) -> list[str]:
    """`args` are those on the command line itself."""
    found = [
        f"{hook} kills by name (pkill or the like), which hits every SGLang on the host. It is not carried over."
        for hook in killing_hooks(configuration)
    ]
    found += [f"--{name} is on the command line, where every user can read it." for name in args if is_secret(name)]
    redact = Redactor()
    redact.add([entry.get("api_key", "")])
    found += [
        f"{key} holds a key, which every user can read. Take it from a variable in env instead."
        for key, lines in entry["unit"]["Service"].items()
        if redact(lines) != lines
    ]
    if entry.get("allow_unauthenticated"):
        found.append(f"It listens on {entry['host']} with no key, so anyone who can reach it can use it.")
    if configuration.value("KillMode") in ("process", "none"):
        found.append(f"KillMode={configuration.value('KillMode')} leaves workers on the GPUs after a stop.")
    return found
