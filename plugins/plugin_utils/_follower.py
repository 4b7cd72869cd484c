# SPDX-License-Identifier: GPL-3.0-or-later
"""The controller starts work that may run detached, shows its phases and returns its result."""

from __future__ import annotations

from typing import Any

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..module_utils._digest import digest
from ..module_utils._errors import Failure
from ..module_utils._service.request import Operation
from ._numerals import Numerals
from ._services import listed
from ._terminal import show
from ._variables import warn_of_misspellings

_IRRELEVANT_WHEN_IDLE = ("operation", "force", "overwrite", "prune", "only")


class FollowingAction(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self._variables = task_vars or {}
        warn_of_misspellings(self._variables)
        try:
            self._numerals = Numerals(self._variables, lambda path: self._loader._get_file_contents(path)[0])
            self._task.args.update(self._numerals.in_service(self._task.args))
            if "services" in self._task.args:
                self._task.args["services"] = list(map(self._numerals.in_service, listed(self._task.args["services"])))
            result = self._obtain_result()
        except (Failure, OSError) as failure:
            return {"failed": True, "msg": str(failure)}
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)  # type: ignore[no-untyped-call]
        return self._announce(result)

    def _announce(self, result: dict[str, Any]) -> dict[str, Any]:
        for notice in result.pop("notices", ()):
            Display().warning(f"{self._host}: {notice}")
        if not result.get("failed") and result.get("operation") not in (Operation.PREPARE, Operation.PREPARE_ROLLBACK):
            self._show(result.get("msg", ""))
        return result

    @property
    def _host(self) -> str:
        return str(self._task.delegate_to or self._variables["inventory_hostname"])

    def _obtain_result(self) -> dict[str, Any]:
        return self._complete(self._task.action, self._task.args)

    def _transact(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Run sglang_service, unless a far smaller module finds that there is nothing to do."""
        question = {name: value for name, value in arguments.items() if name not in _IRRELEVANT_WHEN_IDLE}
        converging = arguments.get("operation", Operation.APPLY) in (Operation.APPLY, Operation.PREPARE)
        if converging and not arguments.get("only") and question.keys() - {"runtime"} == {"services"}:
            answer = self._call("gpufleet.inference._unchanged", question)
            # A refusal is the full module's to explain.
            if "services" in answer:
                return answer
        # Each ansible-playbook makes a temporary folder of its own, which its workers inherit.
        mark = {"run": digest(constants.DEFAULT_LOCAL_TMP)} if converging else {}  # type: ignore[attr-defined]
        return self._complete("gpufleet.inference.sglang_service", mark | arguments)

    def _complete(self, module: str, arguments: dict[str, Any]) -> dict[str, Any]:
        while "job" in (answer := self._call(module, arguments)):
            if not answer.get("earlier"):
                # Ansible has put the interpreter that it discovered into the answer.
                facts = {name: value for name, value in answer.items() if name == "ansible_facts"}
                return {**facts, **self._follow(answer)}
            self._show("following a rollout that was started earlier")
            outcome = self._follow({**answer, "events": [], "outcome": None})
            # Whoever repeats a rollback without having seen its end does not mean to go back twice.
            if answer.get("same_request") and outcome.get("operation") == Operation.ROLLBACK:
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
            news = self._call("gpufleet.inference._job", {"job": job, "after": seen})
        return {**news, "unfollowed": True}

    def _call(self, module: str, arguments: dict[str, Any]) -> dict[str, Any]:
        result: dict[str, Any] = self._execute_module(module, dict(arguments), task_vars=self._variables)
        return result

    def _show(self, text: str) -> None:
        if not self._task.no_log:
            show(text, f"  [{self._host}] ")
