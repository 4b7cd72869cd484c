# SPDX-License-Identifier: GPL-3.0-or-later
"""How one check ended."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Status = Literal["passed", "failed", "inconclusive"]


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    message: str
    answer: str = ""  # a short excerpt of what the server said
    value: float | None = None  # the figure, where the check measures one


def excerpt(text: str, length: int = 240) -> str:
    """Both ends of a text, since the markup that matters is at one of them."""
    return text if len(text) <= length else f"{text[: length // 2]} [...] {text[-length // 2 :]}"
