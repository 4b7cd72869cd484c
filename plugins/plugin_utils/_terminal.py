# SPDX-License-Identifier: GPL-3.0-or-later
"""Results are made fit for the operator's terminal, and for AWX."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ansible.utils.display import Display

# A log line or a model's answer must not steer the terminal.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def show(text: str, prefix: str = "") -> None:
    if lines := [prefix + _CONTROL_CHARACTERS.sub("?", line) for line in text.splitlines()]:
        Display().display("\n".join(lines))


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [list(headings), *([str(cell or "-") for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def published(name: str, data: object, *, aggregate: bool = False) -> dict[str, object]:
    """Return the part of a task's result that does what set_stats does."""
    return {"ansible_stats": {"data": {name: data}, "per_host": False, "aggregate": aggregate}}
