# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..plugin_utils._fleet import summary
from ..plugin_utils._fleet.state import Rollout
from ..plugin_utils._terminal import published


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        rollout = Rollout.load(self._task.args["rollout"])
        Display().display(summary.table(rollout))
        for warning in rollout.warnings:
            Display().warning(warning)
        statistics = published("sglang", summary.statistics(rollout))
        # Ansible drops the statistics of a failed task, so failing is left to the next one.
        return {"changed": False, "verdict": summary.verdict(rollout), **statistics}
