# SPDX-License-Identifier: GPL-3.0-or-later
"""Text is written in systemd's formats, such that a process receives exactly the values given."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

_PLAIN_WORD = re.compile(r"[A-Za-z0-9_@+=:,./-]+")


class Directive(NamedTuple):
    section: str
    key: str
    value: str


def quoted(text: str) -> str:
    """Quote one word of a directive that expands specifiers but no variables."""
    if _PLAIN_WORD.fullmatch(text):
        return text
    text = re.sub(r'[\\"]', r"\\\g<0>", text).replace("%", "%%")
    return '"' + re.sub(r"[\x00-\x1f\x7f]", lambda control: f"\\x{ord(control[0]):02x}", text) + '"'


def command(argv: Sequence[str]) -> str:
    """Write the value of an Exec directive, with each flag on a line of its own."""
    # systemd expands no variables in the program's own path.
    words = [quoted(argv[0]), *(quoted(word.replace("$", "$$")) for word in argv[1:])]
    return " ".join(f"\\\n    {word}" if word.lstrip('"').startswith("--") else word for word in words)


def environment_file(env: Mapping[str, str]) -> str:
    escaped = {name: re.sub(r'[\\"$`]', r"\\\g<0>", value) for name, value in env.items()}
    return "".join(f'{name}="{value}"\n' for name, value in escaped.items())


def unit(directives: Iterable[Directive]) -> str:
    """Write a unit file, in which the directives keep their order within each section."""
    sections: dict[str, str] = {}
    for section, key, value in directives:
        sections[section] = sections.get(section, f"[{section}]\n") + f"{key}={value}\n"
    return "\n".join(sections.values())


def section(name: str, **values: str) -> list[Directive]:
    return [Directive(name, key, value) for key, value in values.items()]
