# SPDX-License-Identifier: GPL-3.0-or-later
"""One good answer passes a check, and only a fault that keeps coming back fails it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TypeVar

from .._http import HttpError, RequestFailed, TimedOut
from .outcome import Status
from .reply import api_shape

T = TypeVar("T")

_FAULTS_TO_FAIL = 5
_FIRST_PAUSE_SECONDS = 0.1
_least_doubts = ContextVar("least_doubts", default=0)


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str
    answer: object = ""
    value: float | None = None
    # The server's queue was full, or too long.
    was_turned_away: bool = False
    by_chance: bool = False


def settle(
    attempt: Callable[[int], Verdict], *, faults: int = _FAULTS_TO_FAIL, doubts: int = 2, may_decline: bool = True
) -> Verdict:
    """Repeat `attempt` until it passes, has failed `faults` times or was inconclusive `doubts` times."""
    seen: list[Status] = []
    doubts = max(doubts, _least_doubts.get())
    while True:
        verdict = _judged(attempt, len(seen), may_decline)
        seen.append(verdict.status)
        failures = seen.count("failed")
        if failures == faults:
            return replace(verdict, message=f"{verdict.message} ({failures} of {len(seen)} attempts)")
        if verdict.status == "passed" or seen.count("inconclusive") == doubts:
            note = f" (after {failures} bad of {len(seen)} attempts)" if failures else ""
            return replace(verdict, message=verdict.message + note, by_chance=len(seen) > 1)


@contextmanager
def persistently() -> Iterator[None]:
    """Meanwhile, in this thread, an attempt that proves nothing is repeated like one that fails."""
    before = _least_doubts.set(_FAULTS_TO_FAIL)
    try:
        yield
    finally:
        _least_doubts.reset(before)


def insist(request: Callable[[], T]) -> T:
    """Repeat a request that must succeed, unless it has already used up a timeout."""
    shaped = api_shape()(request)
    for number in range(_FAULTS_TO_FAIL - 1):
        try:
            return shaped()
        except TimedOut:
            raise
        except RequestFailed:
            _back_off(number)
    return shaped()


def is_busy(error: RequestFailed) -> bool:
    # In a stream, SGLang reports its full queue as an event after HTTP 200.
    return (isinstance(error, HttpError) and error.status == 429) or "queue is full" in str(error)


def worst(verdicts: list[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: ("failed", "inconclusive", "passed").index(verdict.status))


def _judged(attempt: Callable[[int], Verdict], number: int, may_decline: bool) -> Verdict:
    try:
        with api_shape():
            return attempt(number)
    except TimedOut:
        raise
    except RequestFailed as error:
        # A chat template may reject a conversation, and a busy server a request, with nothing wrong.
        if may_decline and isinstance(error, HttpError) and error.status in (400, 422):
            return Verdict("inconclusive", str(error))
        _back_off(number)
        return Verdict("inconclusive" if is_busy(error) else "failed", str(error), was_turned_away=is_busy(error))


def _back_off(attempt: int) -> None:
    """Pause, since errors come back at once and one bad moment would use up every attempt."""
    time.sleep(_FIRST_PAUSE_SECONDS * 2 ** min(attempt, 3))
