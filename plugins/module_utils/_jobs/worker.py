# SPDX-License-Identifier: GPL-3.0-or-later
"""A job has two steps: its work, and a recovery that systemd runs after it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from .. import _files, _records
from .._report import Report
from .._systemd import control
from .job import Job


def run_step(
    step: str,
    job: Job,
    work: Callable[[dict[str, Any], Report], object],
    recover: Callable[[Report], str | None] = lambda _report: None,
    needs_recovery: Callable[[], bool] = lambda: False,
) -> None:
    report = Report(job.events)
    if step == "work" and (record := _records.read(dict, job.request)):
        os.environ.update(record["environment"])
        job.finish(report.outcome_of(lambda: work(record["request"], report)))
        if not needs_recovery():
            _files.remove(job.request)
        return
    # During a shutdown nothing can be started, and the last good revision is what boots.
    if control.systemctl("is-system-running", check=False).strip() != "stopping":
        recovery = report.outcome_of(lambda: {"msg": recover(report) or "No server was being changed."})
        result = job.result() or {"msg": f"The rollout's process was interrupted ({os.environ['SERVICE_RESULT']})."}
        job.finish({**recovery, **result, "failed": True, "msg": f"{result['msg']}\n{recovery['msg']}"})
    _files.remove(job.code)
    _files.remove(job.request)
