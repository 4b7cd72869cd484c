# SPDX-License-Identifier: GPL-3.0-or-later
"""The fleet as the inventory has it, including the hosts that --limit hides."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ansible.module_utils.common.validation import check_type_dict, check_type_list

from ...module_utils import _values
from ...module_utils._engine import endpoint
from ...module_utils._errors import Refused, about
from .._services import listed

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

    @property
    def name(self) -> str:
        return f"{self.host}/{self.service}"

    @property
    def reachable(self) -> bool:
        """Whether it is a replica to anyone beyond its own host."""
        return bool(self.gateways) or not self.private


def read(hostvars: Hostvars, servers: Sequence[str], gateways: Sequence[str]) -> list[Replica]:
    present = [gateway for gateway in gateways if hostvars[gateway].get("sglang_gateway_state") != "absent"]
    fronts = {gateway: names(hostvars[gateway].get("sglang_gateway_services")) for gateway in present}
    replicas = []
    for host in servers:
        variables = hostvars[host]
        with about(host):
            replicas += [_replica(host, variables, entry, fronts) for entry in _entries(variables)]
    for gateway, only in fronts.items():
        _require_known(hostvars, gateway, set(only) - {replica.service for replica in replicas})
    _require_own_addresses(replicas)
    return replicas


def gateway_key(hostvars: Hostvars, gateway: str, replicas: Sequence[Replica]) -> str:
    """The gateway passes its clients' key on, and with no key of its own it would let anyone use keyed workers."""
    fronted = {replica.name for replica in replicas if gateway in replica.gateways and replica.runs}
    keys = {
        name: key
        for host in dict.fromkeys(replica.host for replica in replicas)
        for entry in _entries(hostvars[host])
        if (name := f"{host}/{entry['name']}") in fronted and (key := _key(entry.get("api_key"), f"api_key of {name}"))
    }
    own = _key(hostvars[gateway].get("sglang_gateway_api_key"), "sglang_gateway_api_key")
    wanted = own or next(iter(keys.values()), "")
    if different := [name for name, key in keys.items() if key != wanted]:
        raise Refused(
            f"{gateway}: a gateway and its keyed workers need one key, but that of {different[0]} differs from "
            f"{'sglang_gateway_api_key' if own else 'that of ' + next(iter(keys))}. "
            "Make them equal, or choose the gateway's workers with sglang_gateway_services"
        )
    return wanted


def names(value: Any) -> list[str]:
    """From a list, or from a survey's text."""
    items = check_type_list(value) if value else ()
    return [name for item in items if (name := str(item).strip())]


def _count(value: Any, variable: str) -> int | None:
    """From a number, or from a survey's text, which is empty if there was no answer."""
    text = "" if value is None else str(value).strip()
    if text and not text.isdecimal():
        raise Refused(f"{variable} must be a whole number, not {value!r}")
    return int(text) if text else None


def _key(value: Any, option: str) -> str:
    # Before ansible-core 2.19, a vaulted value is no str.
    return _values.key(value if isinstance(value, int | float | list | dict | None) else str(value), option) or ""


def _entries(variables: Mapping[str, Any]) -> list[dict[str, Any]]:
    entries = listed(variables.get("sglang_services"))
    if not all(isinstance(entry, dict) and entry.get("name") for entry in entries):
        raise Refused("sglang_services must be a list of mappings, each with a name")
    return entries


def _require_known(hostvars: Hostvars, gateway: str, unknown: set[str]) -> None:
    # A gateway may also serve the hosts of another fleet.
    for host in hostvars if unknown else ():
        with about(host):
            unknown = unknown - {str(entry["name"]) for entry in _entries(hostvars[host])}
    if unknown:
        raise Refused(f"{gateway}: sglang_gateway_services names {min(unknown)}, but no host has such a service")


def _require_own_addresses(replicas: Sequence[Replica]) -> None:
    """Or one server's answer would count for the other."""
    owners: dict[tuple[str, str], str] = {}
    for replica in (each for each in replicas if each.runs and each.reachable):
        for pool in replica.gateways or [replica.model]:
            if (owner := owners.setdefault((pool, replica.url), replica.name)) != replica.name:
                raise Refused(f"{owner} and {replica.name} are both at {replica.url}: set each host's sglang_address")


def _replica(host: str, variables: Mapping[str, Any], entry: Any, fronts: Mapping[str, list[str]]) -> Replica:
    name = str(entry["name"])
    try:
        written = check_type_dict(entry.get("args") or {})
    except TypeError:
        raise Refused(f"{name}: args must be a mapping") from None
    args = {str(flag).strip().lstrip("-").replace("_", "-"): value for flag, value in written.items()}
    listens = _values.address(str(entry.get("host") or _values.SERVICE_HOST), f"{name}: host")
    private = _values.is_loopback(listens)
    if listens in ("0.0.0.0", "::"):
        # In the form that a URL gives back, so that the gateway sees one address and not two.
        listens = str(variables.get("sglang_address") or variables.get("ansible_host") or host).strip("[] \n").lower()
    wanted_by = [gateway for gateway, only in fronts.items() if name in only or not only]
    gateways = [gateway for gateway in wanted_by if gateway == host or not private]
    runs = (entry.get("state") or "started") in ("started", "restarted")
    if runs and (cut_off := [gateway for gateway in wanted_by if fronts[gateway] and gateway not in gateways]):
        raise Refused(f"{name} listens on loopback, where the gateway {cut_off[0]} cannot reach it: set its host")
    port = _count(entry.get("port"), f"{name}: port") or _values.SERVICE_PORT
    return Replica(
        host=host,
        service=name,
        model=str(args.get("served-model-name") or entry.get("model") or "").rstrip("/"),
        url=endpoint.url(listens, port, "https" if "ssl-certfile" in args else "http"),
        runs=runs,
        private=private,
        min_replicas=_count(variables.get("sglang_min_replicas"), "sglang_min_replicas"),
        # An entry that only says `absent` does not tell where it listened.
        gateways=gateways if runs else wanted_by,
    )
