# SPDX-License-Identifier: GPL-3.0-or-later
"""An outcome records how one check ended."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Status = Literal["passed", "failed", "inconclusive"]


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    message: str
    answer: str = ""  # This is only an excerpt.
    value: float | None = None  # Some checks measure a figure.


def excerpt(text: str, length: int = 240) -> str:
    """Keep both ends of a text, since the markup that matters is at one of them."""
    return text if len(text) <= length else f"{text[: length // 2]} [...] {text[-length // 2 :]}"
