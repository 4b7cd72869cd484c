# SPDX-License-Identifier: GPL-3.0-or-later
"""What the gateway's modules have in common."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._jobs.report import Report
from .._rollout.discreet import DiscreetModule, require_root_and_systemd


def answer(converge: Callable[..., dict[str, Any]], argument_spec: dict[str, Any]) -> None:
    module = DiscreetModule(argument_spec=argument_spec, supports_check_mode=True)
    report = Report()

    def work() -> dict[str, Any]:
        require_root_and_systemd()
        return converge(module.params, report, check_mode=module.check_mode)

    module.exit_json(**report.outcome_of(work))
