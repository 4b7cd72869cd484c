# SPDX-License-Identifier: GPL-3.0-or-later
"""A rollout is planned from the first pass over its hosts, which may already have been the whole of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils._checks.outcome import overall
from ...module_utils._errors import Refused
from ...module_utils._records import decode
from ...module_utils._service.options import names
from ...module_utils._service.request import Action, Operation, Position
from . import batches, hazards, inventory, state
from .hazards import Outlooks
from .inventory import Hostvars
from .state import Result, Rollout, Row, Standing


def begin(hostvars: Hostvars, hosts: Sequence[str], options: Mapping[str, Any]) -> Rollout:
    rollout = Rollout(Operation(options["operation"]), list(hosts))
    results = {host: hostvars[host]["sglang_result"] for host in hosts}
    unmoved = _unmoved(results)
    outlooks: dict[str, Any] = {}
    for host, result in results.items():
        outlooks |= _take_result(rollout, host, result, unmoved.get(host, set()))
    actions = {row.name: row.action for row in rollout.rows if row.outcome is Standing.PENDING}
    down = _take_gateways(rollout, options.get("asked_gateways", {}))
    try:
        rollout.revert_all = _switch(options["revert"], "sglang_revert_on_failure")
        only = names(options["only"])
        if not rollout.errors and (unknown := set(only) - {row.service for row in rollout.rows}):
            raise Refused(f"sglang_only names {', '.join(sorted(unknown))}, but no host of this run has such a service")
        batch_size = batches.size(options["batch_size"], len(hosts))
        if not rollout.errors and (actions or options["gateways"]):
            fleet = inventory.read(hostvars, options["servers"], options["gateways"])
            rollout.fleet = [replace(each, gateways=[g for g in each.gateways if g not in down]) for each in fleet]
            if unseen := actions.keys() - {replica.name for replica in fleet}:
                raise Refused(f"{min(unseen)} is not in the inventory: sglang_services cannot be a play's variable")
            for gateway in options["gateways"]:
                inventory.gateway_key(hostvars, gateway, fleet)
            _schedule(rollout, actions, outlooks, batch_size, options)
    except Refused as refusal:
        rollout.fail(hosts[0], str(refusal))
    return rollout


def _unmoved(results: Mapping[str, Result]) -> dict[str, set[str]]:
    """Name by host the services that a rollback leaves as they are."""
    positions: dict[str, dict[str, Position]] = {}
    for host, result in results.items():
        for service, position in result.get("positions", {}).items():
            positions.setdefault(service, {})[host] = decode(Position, position)
    found: dict[str, set[str]] = {}
    for service, by_host in positions.items():
        for host in hazards.unmoved(by_host):
            found.setdefault(host, set()).add(service)
    return found


def _take_result(rollout: Rollout, host: str, result: Result, unmoved: set[str]) -> Outlooks:
    services, outlooks = state.services_in(result), {}
    rollout.rows += [Row(host, name) for name in sorted(unmoved - services.keys())]
    for service in services.values():
        row = Row(host, service.name, earlier_revision=service.revision)
        state.update(row, service)
        if service.action is not Action.NONE and service.name not in unmoved:
            row.action, row.outcome = service.action, Standing.CHANGED if service.done else Standing.PENDING
        elif rollout.operation is Operation.VERIFY:
            row.outcome = Standing.VERIFIED if overall(service.checks) == "passed" else Standing.INCONCLUSIVE
        if service.outlook and row.outcome is Standing.PENDING:
            outlooks[row.name] = service.outlook
        rollout.rows.append(row)
    for row in rollout.rows_of(host, list(services)):
        if outlook := outlooks.get(row.name):
            row.yields_its_port = hazards.changes_hands(outlook.before, [each.after for each in outlooks.values()])
            row.takes_a_port = hazards.changes_hands(outlook.after, [each.before for each in outlooks.values()])
    rollout.complaints += [f"{host}: {complaint}" for complaint in result.get("complaints", ())]
    could_go_back = {name for name, position in result.get("positions", {}).items() if position["earlier"] is not None}
    if result.get("objection") and not (unmoved and unmoved >= could_go_back):
        result = {**result, "failed": True}
    if state.is_trouble(result):
        rollout.rows += [
            Row(host, name, outcome=state.standing_after(result)) for name in result.get("pending") or ["-"]
        ]
        rollout.fail(host, state.message_of(result))
    return outlooks


def _take_gateways(rollout: Rollout, asked: Result) -> set[str]:
    """Return those that are down. That fails a verification, but must not stand in the way of a rollback."""
    down = {each["item"]: each.get("msg") for each in state.items_of(asked) if "workers" not in each}
    for gateway, cause in down.items():
        if rollout.operation is Operation.VERIFY:
            rollout.fail(rollout.hosts[0], f"the gateway {gateway} does not answer: {cause}")
        else:
            rollout.warnings.append(f"The gateway {gateway} is down, so the rollback goes on without it: {cause}")
    return set(down)


def _switch(value: Any, variable: str) -> bool:
    try:
        return bool(boolean(value or False))
    except TypeError:
        raise Refused(f"{variable} must be true or false, not {value!r}") from None


def _schedule(
    rollout: Rollout, actions: batches.Actions, outlooks: Outlooks, batch_size: int, options: Mapping[str, Any]
) -> None:
    fleet = rollout.fleet
    hazards.require_reachable(fleet, outlooks)
    for gateway in sorted(hazards.rotating(fleet, outlooks)):
        covered = {*options.get("limit", options["gateways"]), *(row.name for row in rollout.rows)}
        hazards.require_whole_rotation(fleet, gateway, covered)
        fleet, batch_size, rollout.replaces_key = batches.evenly(fleet), 1, True
    sick = {name for name, outlook in outlooks.items() if outlook.is_sick}
    arranged = batches.arrange(fleet, actions, batch_size, sick)
    numbers = {host: number for number, batch in enumerate(arranged, 1) for host in batch}
    for row in rollout.rows:
        if row.name in actions:
            row.batch = numbers[row.host]
    if not options["check_mode"]:
        rollout.batches, rollout.waves = arranged, batches.waves(fleet, actions, sick)
