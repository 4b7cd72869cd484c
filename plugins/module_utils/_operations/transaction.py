# SPDX-License-Identifier: GPL-3.0-or-later
"""A transaction plans a request for a host's services, and carries the plan out."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from .. import _paths, _records
from .._checks.background import in_background
from .._errors import Damaged, Failure, about, explain
from .._handover import restore, tidying, verification
from .._handover.steps import Handover, change_in_place
from .._host.processes import Process
from .._http import Client
from .._jobs import launch, worker
from .._jobs.job import Job
from .._plan import claims
from .._plan.change import Change, Done
from .._plan.decide import Plan, require_not_rejected
from .._preparation import fetch, validate
from .._preparation.validate import Validator
from .._report import Report
from .._runtime import prune
from .._service import snapshot
from .._service.request import Action, Operation, Request, Result, RollbackResult
from .._service.service import parse_all
from .._service.store import interpreters_in_use
from .._sglang.server import is_live
from . import result, waiting
from .planning import make_plan


def answer(request: Request, report: Report, *, check_mode: bool) -> object:
    """Answer in the module's own process if nothing has to be written, and otherwise through a job."""

    def at_once() -> Result | None:
        if request.operation is Operation.PREPARE_ROLLBACK:
            return _prepare_rollback(replace(request, operation=Operation.ROLLBACK), report)
        if check_mode:
            return Transaction(request, make_plan(request, report, check_mode=True), report, check_mode=True).run()
        if _paths.HANDOVER.exists():
            return None
        plan = make_plan(request, report, check_mode=False)
        has_work = (
            plan.pending or plan.complaints or plan.silent or (request.operation is Operation.VERIFY and plan.changes)
        )
        return None if has_work else result.of(request.operation, plan.changes, report, {})

    only_looks = check_mode or request.operation is Operation.PREPARE_ROLLBACK
    return launch.answer(__name__, _records.encode(request), at_once, check_mode=only_looks)


def _prepare_rollback(request: Request, report: Report) -> RollbackResult:
    try:
        found = Transaction(request, make_plan(request, report, check_mode=True), report, check_mode=True).run()
    except Failure as failure:
        found = Result(request.operation, False, True, str(failure), [], [], [], [])
    named = [each.name for each in parse_all(request.services, request.runtime) if each.runs]
    deployed = snapshot.take(going_back=True).deployed
    positions = {name: result.position(deployed[name]) for name in named if name in deployed}
    positions = {name: each for name, each in positions.items() if not request.only or name in request.only}
    told = replace(found, operation=Operation.PREPARE_ROLLBACK, changed=False, failed=False)
    return RollbackResult(**vars(told), objection=found.msg if found.failed else "", positions=positions)


def main(step: str, job: str) -> None:
    worker.run_step(step, Job(job), _work, restore.recover, _paths.HANDOVER.exists)


def _work(data: dict[str, Any], report: Report) -> Result:
    if outcome := restore.recover(report):
        report.warn(f"An earlier rollout was interrupted. {outcome}")
    request = _records.decode(Request, data)
    return Transaction(request, make_plan(request, report, check_mode=False), report, check_mode=False).run()


def _answers(old: snapshot.Deployment) -> bool:
    return old.is_healthy and is_live(Client(old.live.url, validate_certs=False))


class Transaction:
    def __init__(self, request: Request, plan: Plan, report: Report, *, check_mode: bool) -> None:
        self._request, self._held, self._report, self._check_mode = request, plan.held, report, check_mode
        self._changes = {change.name: change for change in plan.changes}
        self._done: dict[str, Done] = {}
        self._fetched, self._complaints, self._silent = False, plan.complaints, plan.silent
        self._sick: set[str] = set()

    def run(self) -> Result:
        try:
            with ExitStack() as cleanup:
                self._act(Validator(self._report, cleanup, self._check_mode))
            if self._complaints and self._request.operation is not Operation.PREPARE:
                raise Failure("\n".join(self._complaints))
        except Exception as error:
            # A fleet has to know what was committed. Ansible prints all of a failed result, so the rest is left out.
            found = self._result()
            done = [service for service in found.services if service.done]
            return replace(found, failed=True, msg=explain(error), services=done, diff=[], complaints=[])
        return self._result()

    def _act(self, validator: Validator) -> None:
        operation = self._request.operation
        if operation is Operation.VERIFY:
            failures = [f"{name}: {text}" for name, change in self._changes.items() if (text := self._verify(change))]
            if failures:
                raise Failure("\n".join(failures))
            return
        for old in self._silent:
            waiting.until_it_listens(old, self._changes[old.store.name].service.policy, self._report, self._check_mode)
        if not (self._check_mode or operation is Operation.PREPARE):
            self._prepare(validator)
            self._apply(validator)
            return
        # A fleet repairs first what does not answer, since it may take out no other replica before.
        stopping = {name: each.old for name, each in self._changes.items() if each.old and each.action.stops_server}
        answers = {name: in_background(partial(_answers, old)) for name, old in stopping.items()}
        self._prepare(validator)
        validator.require_acceptance()
        self._sick = {name for name, answer in answers.items() if not answer.result()}
        if not self._check_mode:
            for change in self._changes.values():
                validate.remember(change)

    def _prepare(self, validator: Validator) -> None:
        starting = [change for change in self._changes.values() if change.action.starts_server]
        for change in starting:
            if not self._check_mode and change.action is not Action.ROLLBACK:
                with about(change.name):
                    self._fetched |= fetch.fetch(change, self._report)
        for change in starting:
            validated = validator.validate(change, recall=self._request.operation is not Operation.PREPARE)
            self._changes[change.name] = validated
            if not self._request.force:
                require_not_rejected(validated)
        if starting:
            claims.refuse_clashes(list(self._changes.values()), self._held)

    def _apply(self, validator: Validator) -> None:
        for change in self._changes.values():
            if change.old and change.action is not Action.NONE:
                tidying.mend(change.old, self._report)
        moving = {name: change for name, change in self._changes.items() if change.action.needs_handover}
        wanted = {name: claims.wanted_by(each) if each.action.starts_server else None for name, each in moving.items()}
        trial = self._request.operation is Operation.TRY
        for group in claims.groups(wanted, self._held):
            handover = Handover(
                [moving[name] for name in group], validator, self._report, trial=trial, run_id=self._request.run
            )
            try:
                with handover:
                    for step in handover.steps:
                        step()
            finally:
                self._done |= handover.committed
        for change in self._changes.values():
            if change.action in (Action.RELINK, Action.UPDATE):
                self._done[change.name] = change_in_place(change, self._report, trial=trial)
        if self._request.prune:
            # A damaged record may name a runtime that is still needed.
            with suppress(Damaged):
                prune.prune([*interpreters_in_use(), *prune.reserved()])

    def _verify(self, change: Change) -> str:
        old = change.old
        if not old or old.status.state != "active":
            return "it is not running"
        target = verification.Target(change.name, old.live.url, old.keys, old.status, Process(old.status.main_pid))
        expect = change.service.policy.expect
        # Nothing is excused here, since nothing is being changed.
        against = replace(verification.baseline(old.live, old.live, expect), latest=())
        checked, failures = verification.verify(target, old.live, expect, self._report, against)
        if not self._check_mode and not old.unrecorded:
            # A fault recorded now is not held against the next change, unless that change touches it.
            old.store.put(verification.worth_keeping(checked, old.live))
        self._changes[change.name] = replace(change, old=replace(old, live=checked))
        return failures

    def _result(self) -> Result:
        operation = self._request.operation
        found = result.of(operation, self._changes.values(), self._report, self._done, self._sick, self._complaints)
        would_change = self._check_mode and operation is not Operation.PREPARE and bool(found.pending)
        return replace(found, changed=found.changed or self._fetched or would_change)
