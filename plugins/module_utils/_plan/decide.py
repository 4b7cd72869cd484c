# SPDX-License-Identifier: GPL-3.0-or-later
"""What has to happen to each service follows from the request and a snapshot of the host."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .._errors import Failure, Refused, about
from .._secrets import HIDDEN
from .._service import settings
from .._service.request import Action, Operation, Request
from .._service.service import Policy, Service
from .._service.settings import ResolvedConfig
from .._service.snapshot import Deployment, Snapshot
from .._sglang.flags import Flags
from . import claims, consent
from .change import Change

# A server that fails one of these gives its clients nothing of use.
_ANSWERING = ("generation", "responsive", "fingerprint")
_CURE_FOR_DAMAGE = (
    "Its server is left alone. Restore the file from a backup, or roll it out with state: absent and then anew."
)


@dataclass(frozen=True)
class Plan:
    changes: tuple[Change, ...]
    # The servers that are up hold these ports and GPUs.
    held: dict[str, claims.Claim]
    warnings: tuple[str, ...]
    complaints: tuple[str, ...] = ()
    # With nothing to change, these servers are awaited.
    silent: tuple[Deployment, ...] = ()

    @property
    def pending(self) -> list[Change]:
        return [change for change in self.changes if change.action is not Action.NONE]


def decide(request: Request, services: Sequence[Service], host: Snapshot) -> Plan:
    changes, unreadable = [], []
    for service in _selected(request, [_with_adoption(each, host) for each in services], host):
        if service.name in host.damaged and service.state != "absent":
            unreadable.append(f"{service.name}: {host.damaged[service.name]}. {_CURE_FOR_DAMAGE}")
            continue
        with about(service.name):
            change = _change(Change(service, host.store(service.name), host.deployed.get(service.name)), request, host)
            changes.append(_weigh_edit(change, overwrite=service.name in request.overwrite))
            consent.require(changes[-1])
    warnings = tuple(f"{change.name}: {warning}" for change in changes for warning in _warnings(change))
    plan = Plan(tuple(changes), claims.held(host, services), warnings, tuple(unreadable))
    if any(change.action.starts_server for change in changes):
        claims.refuse_clashes(changes, plan.held)
    elif not plan.pending:
        # One broken service must not stand in the way of other changes, so only an idle run fails over it.
        running = [change.old for change in changes if change.old and change.service.runs]
        for old in running:
            _require_not_broken(old, is_being_verified=request.operation is Operation.VERIFY)
        return replace(plan, silent=tuple(old for old in running if old.status.up and not old.is_listening))
    return plan


def converge(change: Change) -> Change:
    """Decide what a service that runs needs, given how its configuration is read."""
    old, policy = change.old, change.service.policy
    if reasons := tuple(_reasons_to_start(change)):
        return replace(change, action=Action.RESTART if old and old.status.up else Action.START, reasons=reasons)
    if old and (reasons := tuple(_reasons_to_mend(old, policy))):
        # A unit that the operator has written or edited is never rewritten in passing.
        rewrites = not (old.unrecorded or old.edited_files) and (old.is_apart or old.live.under(policy) != old.live)
        action, revision = (Action.UPDATE, old.live) if rewrites else (Action.RELINK, None)
        return replace(change, action=action, reasons=reasons, revision=revision)
    return replace(change, action=Action.NONE, reasons=(), revision=None)


def compare(change: Change, host: Snapshot) -> Change:
    """Decide what brings a service to the state that the inventory wants."""
    old, state = change.old, change.service.state
    if change.service.runs:
        return converge(replace(change, config=_first_reading(change)))
    if state == "absent" and (change.name in host.stores or (old and old.status.up)):
        return replace(change, action=Action.REMOVE)
    if state == "stopped" and old and (old.status.up or (old.enabled and not old.unrecorded)):
        return replace(change, action=Action.STOP)
    return change


def require_not_rejected(change: Change) -> None:
    revision, rejected = change.revision, change.store.rejected
    live = change.live
    if (
        not revision
        or change.action is Action.ROLLBACK
        or (live and (live.settings, live.links) == (revision.settings, revision.links))
    ):
        return
    if reason := rejected.get(revision.attempt(change.service.policy)) or rejected.get(revision.identity):
        raise Refused(
            f"{change.name}: this configuration is not tried again, because {reason}"
            "\nChange it, or force it with -e sglang_force=true."
        )


def _with_adoption(service: Service, host: Snapshot) -> Service:
    store = host.store(service.name)
    if store.slot and service.adopts not in (None, store.adopted):
        raise Refused(f"{service.name} is deployed already, so it cannot adopt {service.adopts}")
    return replace(service, adopts=service.adopts or store.adopted)


def _selected(request: Request, services: list[Service], host: Snapshot) -> list[Service]:
    selected = [each for each in services if not request.only or each.name in request.only]
    if request.operation in (Operation.ROLLBACK, Operation.VERIFY):
        selected = [each for each in selected if each.runs]
    if request.operation is Operation.ROLLBACK and not request.only:
        changed = [each for each in selected if len(host.store(each.name).history) > 1]
        if len(changed) > 1:
            names = ", ".join(each.name for each in changed)
            raise Refused(f"several services could be rolled back ({names}): choose with -e sglang_only=NAME")
        return changed or selected
    return selected


def _change(blank: Change, request: Request, host: Snapshot) -> Change:
    if request.operation is Operation.VERIFY:
        return blank
    if request.operation is Operation.ROLLBACK:
        return _roll_back(blank)
    if request.operation is Operation.APPLY and blank.live and blank.live.trial and blank.service.runs:
        return _end_trial(blank, host)
    return compare(blank, host)


def _roll_back(change: Change) -> Change:
    old = change.old
    if not old or not old.earlier:
        raise Refused("there is no earlier good revision to roll back to")
    target = old.earlier.revision
    # Even a revision that had no keys gets today's, since going back must not open the server.
    keys = {name: old.store.keys[name] for name in (*target.key_names, *old.live.key_names)}
    target = replace(target, settings=target.settings | {f"--{name}": HIDDEN for name in keys})
    reason, fault = f"rollback from revision {old.live.number} to {target.number}", ""
    if target.hand_written and keys != old.earlier.own_keys:
        fault = "has a replaced key"
    elif target.kills_to_start and not change.service.policy.allow_kill_by_name:
        fault = "kills by name"
    if fault:
        target = replace(target, hand_written=None)
        reason += f", in our own unit because the hand-written one {fault}"
    config = ResolvedConfig(target.flags, keys, target.settings)
    return replace(change, action=Action.ROLLBACK, reasons=(reason,), config=config, revision=target)


def _end_trial(blank: Change, host: Snapshot) -> Change:
    """Return to the very revision that `compare` found, unless the inventory has moved on."""
    back = _roll_back(blank)
    if back.old and back.revision:
        wanted = _first_reading(replace(blank, old=replace(back.old, live=back.revision)))
        if (wanted.settings, wanted.keys) == (back.config.settings, back.keys):
            return replace(back, reasons=("the comparison is over",))
    change = compare(blank, host)
    if change.action.starts_server:
        return change
    return replace(change, action=Action.RESTART, reasons=("it runs only as a trial",), revision=None)


def _first_reading(change: Change) -> ResolvedConfig:
    """Read the inventory without SGLang. A parser that has yet to be chosen reads as auto, which differs from any."""
    live = change.live
    try:
        return settings.interpret(change.service, change.python, live.grammar if live else {}, change.kept_choices)
    except Refused:
        # Another runtime has another grammar, which validation will ask for.
        if live and live.python != change.python:
            return settings.interpret(change.service, change.python, {}, change.kept_choices)
        raise


def _reasons_to_start(change: Change) -> Iterator[str]:
    old = change.old
    if not old:
        yield "it is not deployed yet"
        return
    for name in (*settings.differing(old.live.settings, change.config.settings), *change.replaced_keys):
        yield f"{name} changes"
    for path in old.moved_links:
        yield f"{path} leads to another model"
    if old.altered_keys is not None:
        yield "its file of keys was altered"
    if not old.has_unit:
        yield "its unit is missing"
    if not old.has_runtime and change.recipe and change.python == old.live.python:
        yield "its runtime has to be built again"
    if old.status.state != "active":
        yield "it is not running"
    elif old.is_suspended:
        yield "its process is frozen"
    elif not old.runs_its_revision:
        yield "the running process has other arguments"
    if change.service.state == "restarted":
        yield "a restart was asked for"


def _reasons_to_mend(old: Deployment, policy: Policy) -> Iterator[str]:
    if old.is_salvaged:
        yield f"{old.store.file} is lost or damaged, and is rebuilt from the unit"
    if old.is_apart:
        yield "its unit becomes a plain file"
    if not (old.unrecorded or old.edited_files) and old.live.under(policy) != old.live:
        yield "drain_timeout changes"
    if old.held_back and not old.enabled:
        yield "it would not start at boot"


def _edit_at_stake(change: Change) -> str:
    """Describe an edit by hand, unless the change carries it on."""
    edit = change.old.edit if change.old and change.service.runs else None
    if change.old and change.service.runs and _has_other_keys(change, change.old.altered_keys or {}):
        return f"edited by hand in {change.old.slot.parts.keys_file}, which has another key" + (
            f", and in {edit}" if edit else ""
        )
    is_kept = edit and change.action.starts_server and edit.kept_by(change.config.settings)
    return f"edited by hand in {edit}" if edit and not is_kept else ""


def _has_other_keys(change: Change, on_disk: Flags) -> bool:
    """Whoever has replaced a key by hand must not get the old one back unasked."""
    return any(words != change.keys.get(name) for name, words in on_disk.items() if name in change.keys)


def _weigh_edit(change: Change, *, overwrite: bool) -> Change:
    edit, starts = _edit_at_stake(change), change.action.starts_server
    if edit and overwrite and change.config.settings:
        reasons = (*change.reasons, "an edit by hand is overwritten")
        restart = change if starts else replace(change, action=Action.RESTART, revision=None)
        return replace(restart, reasons=reasons)
    if edit and starts:
        raise Refused(
            f"this would discard what was {edit}\nKeep it by running the playbook adopt, or overwrite it with "
            f"-e sglang_force=true -e sglang_only={change.name}. It is saved either way."
        )
    return change


def _warnings(change: Change) -> Iterator[str]:
    """Say what stands between a service and a clean rollback."""
    old = change.old
    if not old or not change.service.runs:
        return
    if edit := _edit_at_stake(change):
        yield edit
    if old.edited_files and change.action is Action.NONE and old.live.under(change.service.policy) != old.live:
        yield "its new drain_timeout reaches the unit once that edit is kept or overwritten."
    for path in old.altered_paths:
        yield (
            f"{path} has changed since revision {old.live.number} started. A restart will use the new contents, "
            "and a rollback cannot bring back the old ones."
        )
    if change.action is Action.ROLLBACK and old.earlier:
        for path in old.earlier.altered_paths:
            yield f"{path} is no longer what revision {old.earlier.revision.number} was verified with."
    if not old.slot.takes_new_keys and change.replaced_keys:
        yield "should this change fail, the hand-written unit returns with its old key."


def _require_not_broken(old: Deployment, *, is_being_verified: bool) -> None:
    """A restart would not help such a server, and it may be about to recover."""
    name = old.store.name
    if old.is_crashing:
        log = f"-u {old.slot.public}" if old.unrecorded else f"-t sglang-{name}"
        raise Failure(f"{name}: it is not serving, after {old.status.restarts} crash(es): see journalctl {log}")
    faults = [check for check in old.live.checks if check.status == "failed" and check.name in _ANSWERING]
    if faults and old.status.main_pid == old.live.verified_pid and not is_being_verified:
        raise Failure(
            f"{name}: at its last verification, the check {faults[0].name} failed: {faults[0].message}. "
            "Change or restart it, or run the playbook verify if it has recovered"
        )
