# SPDX-License-Identifier: GPL-3.0-or-later
"""The checks run on one of our servers, and are held against what is known of it."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, get_args

from .._checks import suite
from .._checks.outcome import Status
from .._http import Client
from .._report import Report
from .._service import settings
from .._service.revision import Revision
from .._sglang.command import API_KEY, parsers
from .._sglang.flags import Flags, value_of
from .._sglang.subjects import is_untouched


@dataclass(frozen=True)
class Target:
    name: str
    url: str
    keys: Flags
    alive: Callable[[], bool]
    # Its clients wait for the checks, which therefore run side by side.
    is_ours_alone: bool = False

    @property
    def client(self) -> Client:
        return Client(self.url, value_of(self.keys, API_KEY), validate_certs=False)


def verify(
    target: Target,
    revision: Revision,
    expect: dict[str, Any],
    report: Report,
    previous: Revision | None = None,
    replaced_keys: Collection[str] = (),
) -> tuple[Revision, str]:
    """Return the revision with the outcomes and, as text, the failures that `previous` does not excuse."""
    report.enter(target.name, "verify", f"checking revision {revision.number}")
    expectations = suite.Expectations.from_options(expect, **parsers(revision.flags))
    expectations = replace(expectations, last_tokens_per_second=(previous or revision).committed_speed)
    outcomes = suite.verify(
        target.client, expectations, alive=target.alive, report=report.progress, side_by_side=target.is_ours_alone
    )
    blocking = [outcome for outcome in outcomes if outcome.status == "failed"]
    if previous:
        touched = settings.touched(previous.settings, revision.settings, replaced_keys)
        if previous.expect != expect:
            touched.add("expect")
        blocking = suite.blocking(outcomes, previous.checks, touched)
    for outcome in outcomes:
        if outcome.status == "failed" and outcome not in blocking:
            report.warn(f"The check {outcome.name} fails, as it did before this change: {outcome.message}")
        elif outcome.status == "inconclusive":
            report.warn(f"The check {outcome.name} was inconclusive: {outcome.message}")
    by_status = {status: [each.name for each in outcomes if each.status == status] for status in get_args(Status)}
    report.say("; ".join(f"{status}: {', '.join(names)}" for status, names in by_status.items() if names))
    failures = "\n".join(
        f"check {each.name} failed: {each.message}" + (f" (answer: {each.answer!r})" if each.answer else "")
        for each in blocking
    )
    kept = [replace(each, message=report.redact(each.message), answer=report.redact(each.answer)) for each in outcomes]
    return replace(revision, expect=expect, checks=kept, verified_at=time.time()), failures


def worth_keeping(checked: Revision, committed: Revision) -> Revision:
    """A revision is on record only for what was expected of it, or a new demand would excuse its successor too."""
    if checked.expect == committed.expect:
        return checked
    kept = [each for each in checked.checks if is_untouched(each.name, {"expect"})]
    kept += [each for each in committed.checks if not is_untouched(each.name, {"expect"})]
    return replace(checked, expect=committed.expect, checks=kept)
