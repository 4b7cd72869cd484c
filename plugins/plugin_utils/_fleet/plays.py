# SPDX-License-Identifier: GPL-3.0-or-later
"""The plays of a rollout ask these questions, so that they decide nothing themselves."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._errors import Refused
from ...module_utils._service.request import Operation
from . import guards, inventory, planning, state
from .state import Rollout

# In `site --check`, a container that would be created or started cannot be reached.
_NOT_RUNNING = "gpu_containers_not_running"
_CHECKED_BY_THE_PLAN = ("sglang_min_replicas", "sglang_batch_size", "sglang_revert_on_failure")


@dataclass
class Plays:
    # The first returns a variable's value or the default, and the second the hosts that match a pattern.
    variable: Callable[[str, Any], Any]
    hosts_of: Callable[[Any], list[str]]
    goal: str = "apply"
    in_rollout: bool = False
    wave: int = 0
    undo: bool = False
    # The tasks of a wave register their results under these names.
    registered: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._hostvars, self._groups = self.variable("hostvars", None), self.variable("groups", {})
        self._host, self._batch = self.variable("inventory_hostname", ""), self.variable("ansible_play_batch", [])
        self._group = self.variable("sglang_group", "sglang_servers")

    def first_hosts(self) -> list[Any]:
        # An extra variable would otherwise seem to have chosen the operation.
        if (asked := self.variable("sglang_operation", self.goal)) != self.goal:
            raise Refused(f"sglang_operation={asked} is for the role sglang: run this playbook without it")
        return [self._group, f"!{_NOT_RUNNING}"] if _NOT_RUNNING in self._groups else [self._group]

    def first_pass(self) -> dict[str, Any]:
        """A lone host is changed by one transaction, which validates alongside the standby's start."""
        goal, check_mode = Operation(self.goal), self.variable("ansible_check_mode", False)
        is_alone = len(self.variable("ansible_play_hosts_all", [])) == 1 and len(self._servers) == 1
        needs_plan = self._gateways or any(self.variable(name, None) is not None for name in _CHECKED_BY_THE_PLAN)
        is_whole = goal is Operation.VERIFY or (is_alone and not needs_plan)
        if goal is Operation.ROLLBACK and not is_whole:
            return {"operation": Operation.PREPARE_ROLLBACK.value}
        return {"operation": self.goal if is_whole or check_mode else Operation.PREPARE.value}

    def gateways_to_ask(self) -> list[str]:
        return inventory.present(self._hostvars, self._gateways)

    def plan(self) -> dict[str, Any]:
        options = {
            "operation": self.goal,
            "check_mode": self.variable("ansible_check_mode", False),
            "servers": self._servers,
            "gateways": self._gateways,
            "only": self.variable("sglang_only", []),
            "batch_size": self.variable("sglang_batch_size", 1),
            "revert": self.variable("sglang_revert_on_failure", False),
        }
        if self.goal != Operation.APPLY:
            options["asked_gateways"] = self.variable("__sglang_fleet_gateways", {})
        elif options["gateways"] and (limit := self.variable("ansible_limit", None)):
            options["limit"] = self.hosts_of(limit)
        return planning.begin(self._hostvars, self.variable("ansible_play_hosts", []), options).dump()

    def gateway_hosts(self) -> list[str]:
        if self.goal != Operation.APPLY or (self._stored and self._rollout.errors):
            return []
        return [host for host in self._gateways if host not in self._groups.get(_NOT_RUNNING, ())]

    def batch_hosts(self) -> list[str]:
        """If the first play had no hosts, the plan is that of an earlier import of the playbook, for another group."""
        order = self._stored.get("order", [])
        servers = self._servers if order else []
        return [host for host in order if host in servers]

    def waves(self) -> list[int]:
        return list(range(len(self._rollout.waves_of(self._host, self.undo))))

    def capacity(self) -> list[guards.Entry]:
        rollout = self._rollout
        return guards.capacity(rollout, {host: self._services(rollout, host) for host in self._batch}, self.undo)

    def leaving(self) -> list[guards.Entry]:
        rollout = self._rollout
        return guards.leaving(rollout, self._host, self._services(rollout, self._host), self.undo)

    def change(self) -> dict[str, Any]:
        operation = Operation.ROLLBACK.value if self.undo else self.goal
        return {"operation": operation, "only": self._services(self._rollout, self._host)}

    def returning(self) -> list[guards.Entry]:
        rollout = self._rollout
        return guards.returning(rollout, self._host, self._services(rollout, self._host), self._results(self._host))

    def record(self) -> dict[str, Any]:
        rollout = self._rollout
        for host, services in [(host, self._services(rollout, host)) for host in self._batch]:
            state.record(rollout, host, services, self._results(host), self.undo)
        if self.undo:
            return {**rollout.dump(), "stop": not rollout.reverts}
        if rollout.errors:
            state.choose_reverts(rollout)
        return {**rollout.dump(), "stop": bool(rollout.errors)}

    def gateway_key(self) -> str:
        return inventory.gateway_key(self._hostvars, self._host, self._behind_this_gateway)

    def gateway_workers(self) -> list[guards.Entry]:
        rollout = self._rollout if self.in_rollout and self._stored else None
        return guards.standing_workers(self._behind_this_gateway, self._host, rollout)

    def _services(self, rollout: Rollout, host: str) -> list[str]:
        return rollout.waves_of(host, self.undo)[self.wave]

    def _results(self, host: str) -> state.Wave:
        variables = self._hostvars[host]
        return state.Wave.of(**{step: variables.get(name, {}) for step, name in self.registered.items()})

    @property
    def _servers(self) -> list[str]:
        return self.hosts_of(self._group)

    @property
    def _gateways(self) -> list[str]:
        group = self.variable("sglang_gateway_group", None)
        # With a misspelt group taken for an empty one, servers would restart without leaving their gateway.
        if group is not None and group not in self._groups:
            raise Refused(f"sglang_gateway_group is {group}, but the inventory has no such group")
        return list(self._groups.get(group or "sglang_gateways", []))

    @property
    def _behind_this_gateway(self) -> list[inventory.Replica]:
        return inventory.read(self._hostvars, self._servers, [self._host])

    @property
    def _stored(self) -> Any:
        return {} if self._hostvars is None else self._hostvars["localhost"].get("__sglang_rollout", {})

    @property
    def _rollout(self) -> Rollout:
        return Rollout.load(self._stored)
