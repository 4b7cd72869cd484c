# SPDX-License-Identifier: GPL-3.0-or-later
"""How a module answers a request: at once where it can, or else by starting a job for the action plugin to follow."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from .._errors import Refused
from .._jobs import launch
from .._jobs.report import Report
from .._systemd import control
from . import ledger

Settled = Callable[[dict[str, Any], Report], "dict[str, Any] | None"]


class DiscreetModule(AnsibleModule):
    """Free-form options such as `env` can hold secrets, so no argument goes to the host's log."""

    def __init__(self, **specification: Any) -> None:
        super().__init__(**specification)  # type: ignore[no-untyped-call]

    def log(self, msg: str, log_args: dict[str, Any] | None = None) -> None:
        pass


def answer(module: AnsibleModule, request: dict[str, Any], settled: Settled) -> None:
    """`settled` gives the result if there is nothing to do."""
    report = Report()
    module.exit_json(**report.outcome_of(lambda: _answer(request, settled, report, module.check_mode)))


def require_root_and_systemd() -> None:
    if os.geteuid():
        raise Refused("this needs root on the host: run with --become, or set ansible_become: true")
    control.require_systemd()


def _answer(request: dict[str, Any], settled: Settled, report: Report, check_mode: bool) -> dict[str, Any]:
    require_root_and_systemd()
    while not (earlier := launch.unfinished(uncollected=not check_mode)):
        if not ledger.PATH.exists() and (result := settled(request, report)):
            return result
        # Late, so that a run with nothing to do need not compile it.
        from . import worker

        if check_mode:
            return worker.perform(request, report, check_mode=True)
        if job := launch.launch(worker.__name__, request):
            return {"job": job.name}
    return {"job": earlier.name, "earlier": True}
