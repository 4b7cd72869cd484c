# SPDX-License-Identifier: GPL-3.0-or-later
"""A service's option `unit` holds the operator's own directives."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._errors import Refused
from .._systemd.syntax import Directive
from .._values import require_passable

_OCTAL = re.compile(r"UMask|\w+DirectoryMode")
_OURS = {
    "ExecStart": "use args",
    "Environment": "use env",
    "EnvironmentFile": "use env",
    "User": "use user",
    "DynamicUser": "use user",
    "TimeoutStopSec": "use drain_timeout",
    **dict.fromkeys(
        ("Type", "KillSignal", "KillMode", "SendSIGKILL", "ExecStop", "RemainAfterExit", "RefuseManualStart"),
        "a safe handover depends on it",
    ),
}


def parse(unit: Mapping[str, Any]) -> list[Directive]:
    """Values are in systemd's own syntax, and a list repeats its key."""
    found = []
    for section, entries in unit.items():
        if section not in ("Unit", "Service") or not isinstance(entries, dict):
            raise Refused(f"unit takes the sections Unit and Service, as in Service: {{Nice: 5}}, not {section!r}")
        for key, values in sorted(entries.items()):
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]*", key):
                raise Refused(f"unit: {key!r} is not a directive's name")
            if key in _OURS:
                raise Refused(f"unit: {key} cannot be set; {_OURS[key]}")
            lines = values if isinstance(values, list) else [values]
            found += [Directive(section, key, _line(key, line)) for line in lines]
    return found


def _line(key: str, value: Any) -> str:
    if value is None or isinstance(value, (dict, list)):
        raise Refused(f"unit: {key} needs text, a number or a list of them")
    if isinstance(value, int) and _OCTAL.fullmatch(key):
        raise Refused(f"unit: {key} is octal, and YAML has turned it into a number: put it in quotes")
    text = ("yes" if value else "no") if isinstance(value, bool) else str(value).strip()
    if re.search(r"[\n\r]|\\$", text):
        raise Refused(f"unit: {key} must be one line that does not end in a backslash")
    return require_passable(text, f"unit: {key}")
