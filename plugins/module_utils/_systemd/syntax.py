# SPDX-License-Identifier: GPL-3.0-or-later
"""Text in systemd's formats, such that a process receives exactly the values given."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from .._errors import Refused

_PLAIN_WORD = re.compile(r"[A-Za-z0-9_@+=:,./-]+")
_NONCHARACTERS = "".join(chr(plane << 16 | last) for plane in range(17) for last in (0xFFFE, 0xFFFF))
_UNPASSABLE = re.compile(f"[\0\ud800-\udfff\ufdd0-\ufdef{_NONCHARACTERS}]")
# The kernel passes no longer argument or variable (MAX_ARG_STRLEN), name included.
LONGEST_VALUE = 128_000


def require_passable(text: str, what: str) -> str:
    if found := _UNPASSABLE.search(text):
        raise Refused(f"{what} contains U+{ord(found[0]):04X}, which systemd cannot pass to a process")
    if len(text.encode()) > LONGEST_VALUE:
        raise Refused(f"{what} is longer than {LONGEST_VALUE} bytes, which Linux cannot pass to a process")
    return text


def quoted(text: str) -> str:
    """One word of a directive that expands specifiers but no variables."""
    if _PLAIN_WORD.fullmatch(text):
        return text
    text = re.sub(r'[\\"]', r"\\\g<0>", text).replace("%", "%%")
    return '"' + re.sub(r"[\x00-\x1f\x7f]", lambda control: f"\\x{ord(control[0]):02x}", text) + '"'


def command(argv: Sequence[str]) -> str:
    """The value of an Exec directive, with each flag on a line of its own."""
    # systemd expands no variables in the program's own path.
    words = [quoted(argv[0]), *(quoted(word.replace("$", "$$")) for word in argv[1:])]
    return " ".join(f"\\\n    {word}" if word.lstrip('"').startswith("--") else word for word in words)


def environment_file(env: Mapping[str, str]) -> str:
    escaped = {name: re.sub(r'[\\"$`]', r"\\\g<0>", value) for name, value in env.items()}
    return "".join(f'{name}="{value}"\n' for name, value in escaped.items())


def unit(directives: Iterable[Sequence[str]]) -> str:
    """A unit file from (section, key, value) triples, which keep their order within each section."""
    sections: dict[str, str] = {}
    for section, key, value in directives:
        sections[section] = sections.get(section, f"[{section}]\n") + f"{key}={value}\n"
    return "\n".join(sections.values())
