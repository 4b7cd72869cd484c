# SPDX-License-Identifier: GPL-3.0-or-later
"""Running the checks on one of our servers."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import asdict
from typing import get_args

from .._checks import excuses, suite
from .._checks.outcome import Outcome, Status
from .._engine.client import Client
from .._jobs.report import Report
from . import settings
from .revision import Revision
from .service import Policy


def verify(
    client: Client,
    revision: Revision,
    previous: Revision | None,
    policy: Policy,
    alive: Callable[[], bool],
    report: Report,
) -> str:
    """Records the outcomes in `revision`. Returns the failures that `previous` does not excuse, as text."""
    parsers = {option: revision.flags[flag][0] for flag, option in settings.PARSERS.items() if flag in revision.flags}
    known = [Outcome(**check) for check in previous.checks] if previous else []
    expectations = suite.Expectations.from_options(policy.expect, previous=known, **parsers)
    outcomes = suite.verify(client, expectations, alive=alive, report=report.progress)
    touched = settings.touched(previous.settings, revision.settings) if previous else set()
    touched |= {"expect"} if previous and previous.expect != policy.expect else set()
    revision.expect = policy.expect
    blocking = excuses.blocking(outcomes, known, touched)
    revision.checks, revision.verified_at = report.redact(list(map(asdict, outcomes))), time.time()
    for outcome in outcomes:
        if outcome.status == "failed" and outcome not in blocking:
            report.warn(f"The check {outcome.name} fails, as it did before this change: {outcome.message}")
        elif outcome.status == "inconclusive":
            report.warn(f"The check {outcome.name} was inconclusive: {outcome.message}")
    by_status = {status: [each.name for each in outcomes if each.status == status] for status in get_args(Status)}
    report.say("; ".join(f"{status}: {', '.join(names)}" for status, names in by_status.items() if names))
    return "\n".join(
        f"check {each.name} failed: {each.message}" + (f" (answer: {each.answer!r})" if each.answer else "")
        for each in blocking
    )


def ran_to_the_end(revision: Revision) -> bool:
    """Whether its process was still answering after its last checks."""
    return any(check["name"] == "same_process" and check["status"] == "passed" for check in revision.checks)
