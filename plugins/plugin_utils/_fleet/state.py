# SPDX-License-Identifier: GPL-3.0-or-later
"""A rollout's state is handed from play to play. It holds no secret."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from ...module_utils._records import decode, encode
from ...module_utils._service.request import Action, Operation, ServiceResult
from . import batches
from .inventory import Replica

# Ansible has registered this for a task.
Result = Mapping[str, Any]


class Standing(str, Enum):
    UNCHANGED = "unchanged"
    PENDING = "pending"
    CHANGED = "changed"
    VERIFIED = "verified"
    INCONCLUSIVE = "inconclusive"
    FAILED = "failed"
    UNREACHABLE = "unreachable"
    FAILED_BEHIND_GATEWAY = "failed behind the gateway"
    REVERTED = "reverted"


@dataclass
class Row:
    """The summary has a row for each service."""

    host: str
    service: str
    action: Action = Action.NONE
    outcome: Standing = Standing.UNCHANGED
    revision: int | None = None
    version: str | None = None
    outage: float | None = None
    batch: int | None = None
    # The gateway's clients were kept from it in this way: drained or held.
    gateway: str | None = None
    earlier_revision: int | None = None
    # It serves here now, as seen from its own host.
    url: str | None = None
    # Another model gets its port, or has had the one that it gets.
    yields_its_port: bool = False
    takes_a_port: bool = False

    @property
    def name(self) -> str:
        return f"{self.host}/{self.service}"


@dataclass(frozen=True)
class Wave:
    """A wave is one transaction and the tasks around it. The results of those that did not run are empty."""

    capacity: Result
    leaving: Result
    change: Result
    returning: Result

    @classmethod
    def of(cls, capacity: Result, leaving: Result, change: Result, returning: Result) -> Wave:
        """After trouble, the variables of the tasks that were left out still hold an earlier result."""
        if is_trouble(capacity):
            return cls(capacity, {}, {}, returning)
        return cls(capacity, leaving, {} if is_trouble(leaving) else change, returning)


@dataclass
class Rollout:
    operation: Operation
    hosts: list[str]
    rows: list[Row] = field(default_factory=list)
    fleet: list[Replica] = field(default_factory=list)
    batches: list[list[str]] = field(default_factory=list)
    # Each host has a list of services for each of its transactions.
    waves: dict[str, list[list[str]]] = field(default_factory=dict)
    reverts: dict[str, list[list[str]]] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    revert_all: bool = False
    replaces_key: bool = False
    warnings: list[str] = field(default_factory=list)
    # These fail the run at its end, and stop nothing.
    complaints: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, data: Mapping[str, Any]) -> Rollout:
        return decode(cls, json.loads(str(data["record"])))

    def dump(self) -> dict[str, Any]:
        """Ansible walks through all of a variable at each use, so what the plays do not read is one text."""
        return {
            "record": json.dumps(encode(self)),
            "order": [host for batch in self.batches for host in batch],
            "serial": [len(batch) for batch in self.batches] or [1],
            "revert_order": list(self.reverts),
            "reporter": [*self.errors, *self.hosts][:1],
        }

    def waves_of(self, host: str, undo: bool) -> list[list[str]]:
        return (self.reverts if undo else self.waves)[host]

    def rows_of(self, host: str, services: Sequence[str]) -> list[Row]:
        return [row for row in self.rows if row.host == host and row.service in services]

    def fail(self, host: str, message: str) -> None:
        self.errors[host] = "\n".join(filter(None, (self.errors.get(host), message)))


def record(rollout: Rollout, host: str, services: Sequence[str], wave: Wave, undo: bool) -> None:
    rows = rollout.rows_of(host, services)
    if wave.change:
        _take_change(rollout, host, rows, wave.change, undo)
        statuses = {each["name"]: each["status"] for item in items_of(wave.leaving) for each in item["workers"]}
        for row in rows:
            row.gateway = {"out": "drained", "parked": "drained", "held": "held"}.get(
                statuses.get(row.name, ""), row.gateway
            )
    for guard in filter(is_trouble, (wave.capacity, wave.leaving, wave.returning)):
        rollout.fail(host, message_of(guard))
    back = [each for item in items_of(wave.returning) for each in item.get("workers", ())]
    if (parked := [each["name"] for each in back if each["status"] == "parked"]) and not rollout.replaces_key:
        rollout.fail(host, f"{parked[0]} has another key than its gateway: roll out without --limit and sglang_only")
    # A gateway that cannot be reached says nothing about the server.
    if is_trouble(wave.returning) and not wave.returning.get("unreachable"):
        for row in rows:
            if row.outcome is Standing.CHANGED:
                row.outcome = Standing.FAILED_BEHIND_GATEWAY
    if undo and any(map(is_trouble, (wave.capacity, wave.leaving, wave.change, wave.returning))):
        rollout.reverts = {}


def choose_reverts(rollout: Rollout) -> None:
    """The latest goes back first. A server that fails behind the gateway goes back even if the others stay."""
    outcomes = [Standing.FAILED_BEHIND_GATEWAY]
    if rollout.revert_all:
        outcomes.append(Standing.CHANGED)
    actions = {
        row.name: Action.ROLLBACK
        for row in rollout.rows
        if row.action is Action.RESTART and row.outcome in outcomes and row.revision != row.earlier_revision
    }
    waves = batches.waves(rollout.fleet, actions)
    hosts = [host for batch in reversed(rollout.batches) for host in reversed(batch)]
    rollout.reverts = {host: waves[host] for host in hosts if host in waves}


def services_in(result: Result) -> dict[str, ServiceResult]:
    return {each["name"]: decode(ServiceResult, each) for each in result.get("services") or ()}


def _take_change(rollout: Rollout, host: str, rows: Sequence[Row], result: Result, undo: bool) -> None:
    services = services_in(result)
    for row in rows:
        if service := services.get(row.service):
            update(row, service)
        if service and service.done:
            row.outcome = Standing.REVERTED if undo else Standing.CHANGED
        elif service and service.action is Action.NONE:
            row.outcome = Standing.UNCHANGED
        elif not is_trouble(result):
            rollout.fail(host, f"the change of {row.service} was not carried out")
        elif not undo:
            row.outcome = standing_after(result)
    if result.get("unreachable"):
        rollout.fail(host, f"it became unreachable, and may still finish or undo its change: {message_of(result)}")
    elif is_trouble(result):
        rollout.fail(host, message_of(result))


def update(row: Row, service: ServiceResult) -> None:
    row.revision, row.version, row.outage, row.url = service.revision, service.version, service.outage, service.url


def is_trouble(result: Result) -> bool:
    return bool(result.get("failed") or result.get("unreachable"))


def standing_after(result: Result) -> Standing:
    return Standing.UNREACHABLE if result.get("unreachable") else Standing.FAILED


def items_of(result: Result) -> list[Result]:
    return list(result.get("results", ()))


def message_of(result: Result) -> str:
    troubled = [
        f"gateway {item['item']['gateway']}: {item.get('msg')}" for item in items_of(result) if is_trouble(item)
    ]
    return "\n".join(troubled) or (str(result.get("msg", "")) if is_trouble(result) else "")
