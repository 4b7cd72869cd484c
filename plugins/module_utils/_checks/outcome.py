# SPDX-License-Identifier: GPL-3.0-or-later
"""These records of a verification are kept with its revision."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

Status = Literal["passed", "failed", "inconclusive"]


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    message: str
    answer: str = ""  # This is only an excerpt.
    value: float | None = None  # Some checks measure a figure.
    # It passed only at a later attempt, so a weak model may not repeat that.
    by_chance: bool = False


@dataclass(frozen=True)
class Answer:
    is_right: bool
    has_ended: bool
    tokens: list[str] = field(default_factory=list)
    # It was sure of the tokens at these positions.
    sure: list[int] = field(default_factory=list)
    # The limit came while it was still thinking, so there is no answer to judge.
    is_pending: bool = False


@dataclass(frozen=True)
class Fingerprint:
    endpoint: str
    answers: list[Answer] = field(default_factory=list)
    nats: float | None = None
    vector: list[float] = field(default_factory=list)


def overall(outcomes: Sequence[Outcome]) -> Status | None:
    """Sum a verification up. It has passed only if the model was asked something, and all was well."""
    statuses = {outcome.status for outcome in outcomes}
    if "failed" in statuses or not outcomes:
        return "failed" if outcomes else None
    has_asked = any(outcome.name not in ("same_process", "api_key", "kv_pool") for outcome in outcomes)
    return "passed" if has_asked and "inconclusive" not in statuses else "inconclusive"


def excerpt(text: str, length: int = 240) -> str:
    """Keep both ends of a text, since the markup that matters is at one of them."""
    return text if len(text) <= length else f"{text[: length // 2]} [...] {text[-length // 2 :]}"
