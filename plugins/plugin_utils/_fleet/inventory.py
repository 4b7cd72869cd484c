# SPDX-License-Identifier: GPL-3.0-or-later
"""The fleet is read from the inventory, including the hosts that --limit hides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils import _values
from ...module_utils._errors import Refused, about
from ...module_utils._service import options, service
from ...module_utils._service.service import Service
from ...module_utils._sglang import command as sglang
from .._services import listed, plain

# These options say where a service listens and what it serves. The others are its own host's to judge.
_FACING = ("name", "state", "model", "host", "port", "args")
Hostvars = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class Replica:
    host: str
    service: str
    model: str
    url: str
    runs: bool = True
    # It listens on loopback only.
    private: bool = False
    min_replicas: int | None = None
    gateways: list[str] = field(default_factory=list)
    # These would use it if they could reach it.
    wanted_by: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.host}/{self.service}"

    @property
    def reachable(self) -> bool:
        """Tell whether it is a replica to anyone beyond its own host."""
        return bool(self.gateways) or not self.private


def present(hostvars: Hostvars, gateways: Sequence[str]) -> list[str]:
    return [gateway for gateway in gateways if hostvars[gateway].get("sglang_gateway_state") != "absent"]


def read(hostvars: Hostvars, servers: Sequence[str], gateways: Sequence[str]) -> list[Replica]:
    fronts = {
        each: options.names(hostvars[each].get("sglang_gateway_services")) for each in present(hostvars, gateways)
    }
    replicas = []
    for host in servers:
        variables = hostvars[host]
        with about(host):
            replicas += [_replica(host, variables, each, fronts) for each in _services(variables)]
    for gateway, only in fronts.items():
        _require_known(hostvars, gateway, set(only) - {replica.service for replica in replicas})
    _require_own_addresses([each for each in replicas if each.runs and each.reachable])
    return replicas


def gateway_key(hostvars: Hostvars, gateway: str, replicas: Sequence[Replica]) -> str:
    """The gateway passes its clients' key on, and with no key of its own it would let anyone use keyed workers."""
    fronted = {replica.name for replica in replicas if gateway in replica.gateways and replica.runs}
    keys = {
        name: each.api_key
        for host in dict.fromkeys(replica.host for replica in replicas if replica.name in fronted)
        for each in _services(hostvars[host], ("name", "api_key"))
        if (name := f"{host}/{each.name}") in fronted and each.api_key
    }
    own = _values.key(plain(hostvars[gateway].get("sglang_gateway_api_key")), "sglang_gateway_api_key")
    wanted = own or next(iter(keys.values()), "")
    if different := [name for name, key in keys.items() if key != wanted]:
        raise Refused(
            f"{gateway}: a gateway and its keyed workers need one key, but that of {different[0]} differs from "
            f"{'sglang_gateway_api_key' if own else 'that of ' + next(iter(keys))}. "
            "Make them equal, or choose the gateway's workers with sglang_gateway_services"
        )
    return wanted


def _count(value: Any, variable: str) -> int | None:
    """Read a number, or a survey's text, which is empty if there was no answer."""
    text = "" if value is None else str(value).strip()
    if text and not text.isdecimal():
        raise Refused(f"{variable} must be a whole number, not {value!r}")
    return int(text) if text else None


def _services(variables: Mapping[str, Any], wanted: Sequence[str] = _FACING) -> list[Service]:
    entries = listed(variables.get("sglang_services"))
    if not all(isinstance(entry, dict) and entry.get("name") for entry in entries):
        raise Refused("sglang_services must be a list of mappings, each with a name")
    facing = [plain({option: entry[option] for option in wanted if option in entry}) for entry in entries]
    return [service.read(entry, {}) for entry in options.validated({"services": facing})["services"]]


def _require_known(hostvars: Hostvars, gateway: str, unknown: set[str]) -> None:
    # A gateway may also serve the hosts of another fleet.
    for host in hostvars:
        if not unknown:
            return
        with about(host):
            unknown = unknown - {each.name for each in _services(hostvars[host], ["name"])}
    if unknown:
        raise Refused(f"{gateway}: sglang_gateway_services names {min(unknown)}, but no host has such a service")


def _require_own_addresses(replicas: Sequence[Replica]) -> None:
    """Two replicas at one address would each be taken for live by the other's answer."""
    owners: dict[tuple[str, str], str] = {}
    for replica in replicas:
        for pool in replica.gateways or [replica.model]:
            if (owner := owners.setdefault((pool, replica.url), replica.name)) != replica.name:
                raise Refused(f"{owner} and {replica.name} are both at {replica.url}: set each host's sglang_address")


def _replica(host: str, variables: Mapping[str, Any], wanted: Service, fronts: Mapping[str, list[str]]) -> Replica:
    name, listens, runs = wanted.name, wanted.host, wanted.runs
    private = _values.is_loopback(listens)
    if listens in ("0.0.0.0", "::"):
        # A URL gives it back in this form, so that the gateway sees one address and not two.
        listens = str(variables.get("sglang_address") or variables.get("ansible_host") or host).strip("[] \n").lower()
    wanted_by = [gateway for gateway, only in fronts.items() if name in only or not only]
    gateways = [gateway for gateway in wanted_by if gateway == host or not private]
    if runs and (cut_off := [gateway for gateway in wanted_by if fronts[gateway] and gateway not in gateways]):
        raise Refused(f"{name} listens on loopback, where the gateway {cut_off[0]} cannot reach it: set its host")
    return Replica(
        host=host,
        service=name,
        model=sglang.served_name(wanted.known_flags, wanted.model),
        url=sglang.url(wanted.known_flags, listens, wanted.port),
        runs=runs,
        private=private,
        min_replicas=_count(variables.get("sglang_min_replicas"), "sglang_min_replicas"),
        # An entry that only says `absent` does not tell where it listened.
        gateways=gateways if runs else wanted_by,
        wanted_by=wanted_by,
    )
