# SPDX-License-Identifier: GPL-3.0-or-later
"""How a module answers a request: at once where it can, or else by starting a job for the action plugin to follow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from .._digest import digest
from .._jobs import launch
from .._jobs.report import Report
from .discreet import require_root_and_systemd
from .store import HANDOVER

Settled = Callable[[dict[str, Any], Report], "dict[str, Any] | None"]


def answer(module: AnsibleModule, request: dict[str, Any], settled: Settled) -> None:
    """`settled` gives the result if there is nothing to do."""
    report = Report()
    module.exit_json(**report.outcome_of(lambda: _answer(request, settled, report, module.check_mode)))


def _answer(request: dict[str, Any], settled: Settled, report: Report, check_mode: bool) -> dict[str, Any]:
    require_root_and_systemd()
    while not (earlier := launch.unfinished(uncollected=not check_mode)):
        if not HANDOVER.exists() and (result := settled(request, report)):
            return result
        if check_mode:
            # Late: only a dry run works in this process. The import also tells Ansible to pack the job's code.
            from . import worker

            return worker.perform(request, report, check_mode=True)
        if job := launch.launch(f"{__package__}.worker", request):
            # A short job then needs no second module.
            return {"job": job.name, **job.news(0, collect=True)}
    return {"job": earlier.name, "earlier": True, "same_request": earlier.started.read_text() == digest(request)}
