# SPDX-License-Identifier: GPL-3.0-or-later
"""The operations on a host's services, from the comparison to the result."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from .._engine.client import Client
from .._engine.flags import api_key
from .._errors import Failure, about
from .._host.processes import Process
from .._jobs.report import Report
from .._runtime import prune
from .._systemd import control
from . import clashes, fetch, handover, plan, preflight, restore, summary, verification
from .compare import Change
from .preparation import Preparation, prepared_interpreters
from .store import Store


def execute(request: Mapping[str, Any], report: Report, *, check_mode: bool = False) -> dict[str, Any]:
    if not check_mode and (outcome := restore.recover(report)):
        report.warn(f"An earlier rollout was interrupted. {outcome}")
    transaction = _Transaction(request, report, check_mode)
    try:
        transaction.run()
    except Failure as failure:
        # Ansible prints all of a failed result, and the cause must not drown in it.
        result = transaction.result()
        kept = {name: result[name] for name in ("changed", "operation", "pending")}
        # The fleet's rollout has to know what was committed before the failure.
        kept |= {"services": done} if (done := [each for each in result["services"] if each["done"]]) else {}
        return {**kept, "failed": True, "msg": str(failure)}
    return transaction.result()


def interpreters_in_use() -> set[str]:
    """Those that a server, a rollback or a prepared change needs."""
    return {
        *(revision.python for store in Store.load_all() for revision in store.revisions()),
        *prepared_interpreters(),
    }


class _Transaction:
    def __init__(self, request: Mapping[str, Any], report: Report, check_mode: bool) -> None:
        self._request, self._report, self._check_mode = request, report, check_mode
        self._plan = plan.make(request, report)
        self._done: set[str] = set()
        self._fetched = False

    def run(self) -> None:
        if self._request["operation"] == "verify":
            self._verify()
            return
        with ExitStack() as cleanup:
            preparations = self._prepare(cleanup)
            if self._check_mode or self._request["operation"] == "prepare":
                for preparation in preparations:
                    preparation.require_acceptance()
                for preparation in [] if self._check_mode else preparations:
                    preparation.remember()
            else:
                self._apply(preparations)

    def result(self) -> dict[str, Any]:
        result = summary.summarise(self._plan, self._done, self._report)
        preparing = self._request["operation"] == "prepare"
        would_change = self._check_mode and not preparing and bool(self._plan.pending)
        return {
            **result,
            "operation": self._request["operation"],
            "changed": bool(self._done) or self._fetched or would_change,
        }

    def _prepare(self, cleanup: ExitStack) -> list[Preparation]:
        starting = [change for change in self._plan.pending if change.starts]
        for change in [] if self._check_mode else starting:
            if change.action != "rollback":
                with about(change.name):
                    self._fetched |= fetch.fetch(change, self._report)
        preparations: list[Preparation] = []
        anew = self._request["operation"] == "prepare"
        for change in starting:
            # One import of SGLang at a time: each takes a gigabyte.
            for earlier in preparations[-1:]:
                earlier.require_acceptance()
            preparations.append(Preparation(change, self._report, cleanup, check_mode=self._check_mode, anew=anew))
            if not self._request["force"]:
                preflight.require_not_rejected(change)
        clashes.refuse_clashes(preflight.claims_afterwards(self._plan.changes, self._plan.deployed))
        return preparations

    def _apply(self, preparations: list[Preparation]) -> None:
        for change in self._plan.pending:
            if change.revision and change.action != "rollback":
                is_variant = change.live is not None and (
                    change.live.trial or change.revision.number != change.live.number
                )
                change.revision.trial = is_variant and self._request["operation"] == "try"
        moving = {change.name: change for change in self._plan.pending if change.action != "relink"}
        wanted = {name: preflight.wanted_claim(change) if change.starts else None for name, change in moving.items()}
        for group in clashes.groups(wanted, preflight.claims_now(self._plan.deployed)):
            handover.hand_over([moving[name] for name in group], preparations, self._report)
            self._done.update(group)
        for change in self._plan.pending:
            if change.action == "relink" and change.old:
                change.old.slot.become_the_service(at_boot=True)
                control.systemctl("daemon-reload")
                self._done.add(change.name)
        if self._request["prune"]:
            prune.remove(prune.unused([*interpreters_in_use(), *prune.reserved()]))

    def _verify(self) -> None:
        failures = [f"{change.name}: {text}" for change in self._plan.changes if (text := self._check(change))]
        if failures:
            raise Failure("\n".join(failures))

    def _check(self, change: Change) -> str:
        old = change.old
        if not old or old.status.state != "active":
            return "it is not running"
        self._report.enter(change.name, "verify", f"checking revision {old.live.number}")
        client = Client(old.live.url, api_key(old.keys), validate_certs=False)
        alive = Process(old.status.main_pid).alive
        earlier = old.live.checks
        failures = verification.verify(client, old.live, None, change.service.policy, alive, self._report)
        if not self._check_mode and not old.observed:
            # A fault recorded now is not held against the next change, unless that change touches it.
            if not verification.ran_to_the_end(old.live):
                reached = {check["name"] for check in old.live.checks} | {"same_process"}
                old.live.checks += [check for check in earlier if check["name"] not in reached]
            old.store.put(old.live)
        return failures
