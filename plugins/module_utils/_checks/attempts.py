# SPDX-License-Identifier: GPL-3.0-or-later
"""From single answers to a verdict: one good answer passes, and only a fault that keeps coming back fails."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from .._engine.client import HttpError, RequestFailed, TimedOut
from .outcome import Status

FAULTS_TO_FAIL = 5


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str
    answer: object = ""
    value: float | None = None


def settle(
    attempt: Callable[[int], Verdict], *, faults: int = FAULTS_TO_FAIL, doubts: int = 2, may_decline: bool = True
) -> Verdict:
    """Repeat `attempt` until it passes, has failed `faults` times or was inconclusive `doubts` times."""
    seen: list[Status] = []
    while True:
        verdict = _judged(attempt, len(seen), may_decline)
        seen.append(verdict.status)
        failures = seen.count("failed")
        if failures == faults:
            return replace(verdict, message=f"{verdict.message} ({failures} of {len(seen)} attempts)")
        if verdict.status == "passed" or seen.count("inconclusive") == doubts:
            note = f" (after {failures} bad of {len(seen)} attempts)" if failures else ""
            return replace(verdict, message=verdict.message + note)


def worst(verdicts: list[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: ("failed", "inconclusive", "passed").index(verdict.status))


def _judged(attempt: Callable[[int], Verdict], number: int, may_decline: bool) -> Verdict:
    try:
        return attempt(number)
    except TimedOut:
        raise
    except HttpError as error:
        # A chat template may reject a conversation, and a busy server a request, with nothing wrong.
        declined = (may_decline and error.status in (400, 422)) or error.status == 429 or "queue is full" in str(error)
        return Verdict("inconclusive" if declined else "failed", str(error))
    except RequestFailed as error:
        return Verdict("failed", str(error))
