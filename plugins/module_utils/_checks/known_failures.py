# SPDX-License-Identifier: GPL-3.0-or-later
"""A failure that the old revision had too need not stand in the way of a change."""

from __future__ import annotations

from .._sglang.subjects import is_untouched
from .outcome import Outcome


def blocking(outcomes: list[Outcome], previous: list[Outcome], touched: set[str]) -> list[Outcome]:
    """Return the failures, less those that the old revision had too, in settings that this change leaves alone."""
    known = set() if "model" in touched else {outcome.name for outcome in previous if outcome.status == "failed"}
    return [
        outcome
        for outcome in outcomes
        if outcome.status == "failed" and not (outcome.name in known and is_untouched(outcome.name, touched))
    ]
