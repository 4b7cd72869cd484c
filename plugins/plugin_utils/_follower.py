# SPDX-License-Identifier: GPL-3.0-or-later
"""The controller's side of detached work: start it, show its phases, return its result."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._errors import Refused
from ._services import listed
from ._terminal import show
from ._variables import warn_of_misspellings


class FollowingAction(ActionBase):
    MODULE = ""

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self._variables = task_vars or {}
        warn_of_misspellings(self._variables)
        try:
            if "services" in self._task.args:
                self._task.args["services"] = listed(self._task.args["services"])
            result = self._obtain_result()
        except Refused as refusal:
            return {"failed": True, "msg": str(refusal)}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)  # type: ignore[no-untyped-call]
        for notice in result.pop("notices", ()):
            Display().warning(f"{self._host}: {notice}")
        if not result.get("failed") and result.get("operation") != "prepare":
            self._show(result.get("msg", ""))
        return result

    @property
    def _host(self) -> str:
        return str(self._task.delegate_to or self._variables["inventory_hostname"])

    def _obtain_result(self) -> dict[str, Any]:
        while "job" in (answer := self._call(self.MODULE, self._task.args)):
            if not answer.get("earlier"):
                # Ansible has put the interpreter that it discovered into the answer.
                facts = {name: value for name, value in answer.items() if name == "ansible_facts"}
                return {**facts, **self._follow(answer)}
            self._show("following a rollout that was started earlier")
            outcome = self._follow({**answer, "events": [], "outcome": None})
            # Whoever repeats a rollback without having seen its end does not mean to go back twice.
            if answer.get("same_request") and outcome.get("operation") == "rollback":
                return outcome
            self._show(
                f"the earlier rollout {'failed' if outcome.get('failed') else 'succeeded'}: {outcome.get('msg')}"
            )
            if outcome.get("unfollowed"):
                return outcome
        return answer

    def _follow(self, news: dict[str, Any]) -> dict[str, Any]:
        job, seen = news["job"], 0
        while "events" in news:
            for event in news["events"]:
                self._show(f"{event['service']} {event['phase']}: {event['message']}".strip())
            if news["outcome"]:
                return dict(news["outcome"])
            seen += len(news["events"])
            news = self._call("gpufleet.inference.sglang_job", {"job": job, "after": seen})
        return {**news, "unfollowed": True}

    def _call(self, module: str, arguments: dict[str, Any]) -> dict[str, Any]:
        result: dict[str, Any] = self._execute_module(module, dict(arguments), task_vars=self._variables)
        return result

    def _show(self, text: str) -> None:
        if not self._task.no_log:
            show(text, f"  [{self._host}] ")
