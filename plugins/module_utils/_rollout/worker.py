# SPDX-License-Identifier: GPL-3.0-or-later
"""The process in the transient unit, and the step that systemd runs after it."""

from __future__ import annotations

import os
from typing import Any

from .. import _files
from .._jobs.job import FORMAT, Job
from .._jobs.report import Report
from .._runtime.provide import provide
from .._systemd import control
from . import restore, transaction
from .store import HANDOVER


def main(step: str, name: str) -> None:
    job = Job(name)
    report = Report(job.events)
    if step == "work" and (record := _files.read_record(job.request, FORMAT)):
        os.environ.update(record["environment"])
        job.finish(report.outcome_of(lambda: perform(record["request"], report)))
        if not HANDOVER.exists():
            _files.remove(job.request)
        return
    # During a shutdown nothing can be started, and the last good revision is what boots.
    if control.systemctl("is-system-running", check=False).strip() != "stopping":
        recovery = report.outcome_of(lambda: {"msg": restore.recover(report) or "No server was being changed."})
        result = job.result() or {"msg": f"The rollout's process was interrupted ({os.environ['SERVICE_RESULT']})."}
        job.finish({**recovery, **result, "failed": True, "msg": f"{result['msg']}\n{recovery['msg']}"})
    _files.remove(job.code)
    _files.remove(job.request)


def perform(request: dict[str, Any], report: Report, *, check_mode: bool = False) -> dict[str, Any]:
    if "services" in request:
        return transaction.execute(request, report, check_mode=check_mode)
    return provide(request, transaction.interpreters_in_use, report, check_mode=check_mode)
