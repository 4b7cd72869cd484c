# SPDX-License-Identifier: GPL-3.0-or-later
"""The checks run on one of our servers, and are held against what is known of it."""

from __future__ import annotations

import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from .._checks import fingerprint, suite
from .._checks.baseline import Baseline
from .._checks.fingerprint import Kinship
from .._checks.outcome import Fingerprint, Status
from .._checks.probe import connect
from .._checks.reply import api_shape
from .._errors import Failure
from .._host import processes
from .._http import Client
from .._models import checkpoint
from .._report import Report
from .._service import settings
from .._service.revision import Revision
from .._sglang import command as sglang
from .._sglang.flags import Flags, value_of
from .._sglang.subjects import is_about
from .._systemd import control

# A server that is this busy gives no fingerprint.
_ANSWER_SECONDS = 10
# These change the weights as they are loaded.
_REQUANTISING = {"quantization", "torchao-config"}


@dataclass(frozen=True)
class Target:
    name: str
    url: str
    keys: Flags
    status: control.Status
    process: processes.Process
    # It has just started, and its clients wait for the checks.
    is_fresh: bool = False

    @property
    def client(self) -> Client:
        return Client(self.url, value_of(self.keys, sglang.API_KEY), validate_certs=False)

    def is_compiling(self) -> bool:
        return processes.work_of(self.status.pids()).compiling > 0


def baseline(
    previous: Revision | None, revision: Revision, expect: dict[str, Any], replaced_keys: Collection[str] = ()
) -> Baseline:
    if not previous:
        return Baseline()
    touched = settings.touched(previous.settings, revision.settings, replaced_keys)
    touched |= {"expect"} if previous.expect != expect else set()
    models = sglang.models(revision.flags)[:1]
    has_same_files = all(previous.fingerprints.get(path) == revision.fingerprints.get(path) for path in models)
    # A restore or a rollback loads the files as they are now.
    has_same_files = has_same_files and not set(models) & set(revision.altered_paths())
    if models == sglang.models(previous.flags)[:1] and has_same_files and not touched & _REQUANTISING:
        kinship = Kinship.SAME
    else:
        shapes = previous.shape or shape_of(previous), shape_of(revision)
        kinship = Kinship.SIBLING if shapes[0] and shapes[0] == shapes[1] else Kinship.OTHER
    return Baseline(
        previous.committed or previous.checks,
        previous.checks,
        touched,
        kinship,
        previous.behaviour,
        previous.committed_speed,
    )


def verify(
    target: Target, revision: Revision, expect: dict[str, Any], report: Report, against: Baseline
) -> tuple[Revision, str]:
    """Return the revision with the outcomes and, as text, the failures that the baseline does not excuse."""
    report.enter(target.name, "verify", f"checking revision {revision.number}")
    expectations = suite.Expectations.from_options(expect, **sglang.parsers(revision.flags))
    expectations = replace(expectations, last_tokens_per_second=against.tokens_per_second)
    run = suite.Suite(target.client, expectations, target.process.alive, report.progress, target.is_compiling)
    run.is_fresh, run.baseline = target.is_fresh, against
    outcomes = run.run()
    blocking = against.blocking(outcomes)
    for outcome in outcomes:
        if outcome.status == "failed" and outcome not in blocking:
            report.warn(f"The check {outcome.name} fails, but not because of this change: {outcome.message}")
        elif outcome.status == "inconclusive":
            report.warn(f"The check {outcome.name} was inconclusive: {outcome.message}")
    by_status = {status: [each.name for each in outcomes if each.status == status] for status in get_args(Status)}
    report.say("; ".join(f"{status}: {', '.join(names)}" for status, names in by_status.items() if names))
    failures = "\n".join(
        f"check {each.name} failed: {each.message}" + (f" (answer: {each.answer!r})" if each.answer else "")
        for each in blocking
    )
    kept = [replace(each, message=report.redact(each.message), answer=report.redact(each.answer)) for each in outcomes]
    seen: dict[str, Any] = {"checks": kept, "verified_at": time.time(), "verified_pid": target.process.pid}
    return replace(revision, expect=expect, behaviour=run.fingerprint, **seen), failures


def as_committed(checked: Revision) -> Revision:
    """Its successor is held to these outcomes, which no later verification replaces, as that competes with clients."""
    speed = next((check.value for check in checked.checks if check.name == "speed"), None)
    return replace(checked, committed=checked.checks, committed_speed=speed, shape=shape_of(checked))


def worth_keeping(checked: Revision, before: Revision) -> Revision:
    """Return a committed revision with what a later verification has found.

    It is on record only for what was expected of it, or a new demand would excuse its successor too.
    """
    checks = checked.checks
    if not checked.outlived_its_checks:
        reached = {check.name for check in checks} | {"same_process"}
        checks = [*checks, *(check for check in before.checks if check.name not in reached)]
    if checked.expect != before.expect:
        checks = [each for each in checks if not is_about(each.name, {"expect"})]
        checks += [each for each in before.checks if is_about(each.name, {"expect"})]
    seen: dict[str, Any] = {"verified_at": checked.verified_at, "verified_pid": checked.verified_pid}
    return replace(before, checks=checks, committed=before.committed or before.checks, **seen)


def fingerprint_of(live: Revision, keys: Flags) -> Fingerprint | None:
    """Ask a server that was committed without one, as a hand-written unit is, before it is replaced."""
    client = Client(live.url, value_of(keys, sglang.API_KEY), _ANSWER_SECONDS, validate_certs=False)
    with suppress(Failure), api_shape():
        probe = connect(client, suite.Expectations.from_options({}, **sglang.parsers(live.flags)))
        return None if probe.server.partial_role else fingerprint.take(probe)
    return None


def shape_of(revision: Revision) -> str:
    with suppress(Failure, OSError):
        return checkpoint.shape(Path(sglang.models(revision.flags)[0]))
    return ""
