# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
name: fleet
short_description: The decisions of a rollout across hosts
version_added: 0.1.0
author: gpufleet.inference contributors (@gpufleet)
description:
  - Used by the roles C(sglang_fleet) and C(sglang_gateway), from whose variables it reads. Its terms and results
    may change in any release.
options:
  _terms:
    description: One question, of V(plan), V(capacity), V(leaving), V(returning), V(record), V(key) and V(workers).
    required: true
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Show the workers that the inventory gives this gateway
  ansible.builtin.debug:
    msg: "{{ lookup('gpufleet.inference.fleet', 'workers', servers=groups.sglang_servers) }}"
"""

RETURN = r"""
_raw:
  description: The answer.
  type: raw
"""

from collections.abc import Mapping
from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.lookup import LookupBase

from ..module_utils._errors import Refused
from ..plugin_utils._fleet import inventory, state, steps


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Mapping[str, Any] | None = None, **options: Any) -> list[Any]:
        try:
            return [getattr(_Questions(variables or {}, options), terms[0])()]
        except Refused as refusal:
            raise AnsibleLookupError(str(refusal)) from None


class _Questions:
    def __init__(self, variables: Mapping[str, Any], options: Mapping[str, Any]) -> None:
        self._variables, self._options = variables, options
        self._hostvars, self._host = variables["hostvars"], variables["inventory_hostname"]

    def plan(self) -> dict[str, Any]:
        return state.begin(self._hostvars, self._variables["ansible_play_hosts"], self._options).dump()

    def capacity(self) -> list[steps.Entry]:
        rollout = self._rollout()
        services = {host: self._services(rollout, host) for host in self._variables["ansible_play_batch"]}
        return steps.capacity(rollout, services, self._options["undo"])

    def leaving(self) -> list[steps.Entry]:
        rollout = self._rollout()
        return steps.leaving(rollout, self._host, self._services(rollout, self._host))

    def returning(self) -> list[steps.Entry]:
        rollout = self._rollout()
        wave = _results(rollout, self._variables)
        return steps.returning(rollout, self._host, self._services(rollout, self._host), wave)

    def record(self) -> dict[str, Any]:
        rollout, undo = self._rollout(), self._options["undo"]
        for host, services in [(each, self._services(rollout, each)) for each in self._variables["ansible_play_batch"]]:
            state.record(rollout, host, services, _results(rollout, self._hostvars[host]), undo)
        if rollout.errors and not undo:
            state.choose_reverts(rollout)
        return rollout.dump()

    def key(self) -> str:
        return inventory.gateway_key(self._hostvars, self._host, self._fleet())

    def workers(self) -> list[steps.Entry]:
        rollout = self._rollout() if self._options.get("in_rollout") else None
        return steps.standing_workers(self._fleet(), self._host, rollout)

    def _fleet(self) -> list[inventory.Replica]:
        return inventory.read(self._hostvars, self._options["servers"], [self._host])

    def _rollout(self) -> state.Rollout:
        return state.Rollout.load(self._hostvars["localhost"]["__sglang_rollout"])

    def _services(self, rollout: state.Rollout, host: str) -> list[str]:
        return (rollout.reverts if self._options["undo"] else rollout.waves)[host][self._options["wave"]]


def _results(rollout: state.Rollout, variables: Mapping[str, Any]) -> state.Wave:
    """What the tasks of a wave have registered. Those for gateways run only in a fleet that has one."""
    gateway_results: Mapping[str, Any] = variables if rollout.fronted else {}
    return state.Wave.of(
        variables.get("__sglang_fleet_capacity", {}),
        gateway_results.get("__sglang_fleet_leaving", {}),
        variables["sglang_result"],
        gateway_results.get("__sglang_fleet_returning", {}),
    )
