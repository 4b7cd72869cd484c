# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from typing import Any

from ..plugin_utils._follower import FollowingAction

_IRRELEVANT_WHEN_IDLE = ("operation", "force", "prune", "only")


class ActionModule(FollowingAction):
    MODULE = "gpufleet.inference.sglang_service"

    def _obtain_result(self) -> dict[str, Any]:
        arguments = self._task.args
        question = {name: value for name, value in arguments.items() if name not in _IRRELEVANT_WHEN_IDLE}
        converging = arguments.get("operation", "apply") in ("apply", "prepare") and not arguments.get("only")
        if converging and "services" in question and question.keys() <= {"services", "runtime"}:
            answer = self._call("gpufleet.inference.sglang_unchanged", question)
            if "services" in answer:
                return answer
        return super()._obtain_result()
