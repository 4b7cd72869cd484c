# SPDX-License-Identifier: GPL-3.0-or-later
"""The fleet as the inventory has it, including the hosts that --limit hides."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...module_utils._engine import endpoint
from ...module_utils._errors import Refused, about
from ...module_utils._rollout.service import Service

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
            replicas += [_replica(host, variables, entry, fronts) for entry in variables.get("sglang_services", ())]
    return replicas


def gateway_key(hostvars: Hostvars, gateway: str, replicas: Sequence[Replica]) -> str:
    """The gateway passes its clients' key on, and with no key of its own it would let anyone use keyed workers."""
    fronted = {replica.name for replica in replicas if gateway in replica.gateways and replica.runs}
    keys = {
        name: key
        for host in dict.fromkeys(replica.host for replica in replicas)
        for entry in hostvars[host]["sglang_services"]
        if (name := f"{host}/{entry['name']}") in fronted and (key := str(entry.get("api_key") or "").strip())
    }
    own = str(hostvars[gateway].get("sglang_gateway_api_key") or "").strip()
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
    items = value.split(",") if isinstance(value, str) else value or ()
    return [name for item in items if (name := str(item).strip())]


def count(value: Any, variable: str) -> int | None:
    """From a number, or from a survey's text, which is empty if there was no answer."""
    text = "" if value is None else str(value).strip()
    if text and not text.isdecimal():
        raise Refused(f"{variable} must be a whole number, not {value!r}")
    return int(text) if text else None


def _replica(host: str, variables: Mapping[str, Any], entry: Any, fronts: Mapping[str, list[str]]) -> Replica:
    if not isinstance(entry, Mapping) or not entry.get("name"):
        raise Refused("each entry of sglang_services needs a name")
    name = str(entry["name"])
    args = {str(flag).lstrip("-").replace("_", "-"): value for flag, value in (entry.get("args") or {}).items()}
    listens = str(entry.get("host") or Service.host).strip("[] ").replace("localhost", "127.0.0.1")
    try:
        bound = ipaddress.ip_address(listens)
    except ValueError:
        raise Refused(f"{name}: host must be an IP address, not {listens!r}") from None
    if bound.is_unspecified:
        listens = str(variables.get("sglang_address") or variables.get("ansible_host") or host)
    wanted_by = [gateway for gateway, only in fronts.items() if name in only or not only]
    gateways = [gateway for gateway in wanted_by if gateway == host or not bound.is_loopback]
    runs = (entry.get("state") or "started") in ("started", "restarted")
    if runs and (cut_off := [gateway for gateway in wanted_by if fronts[gateway] and gateway not in gateways]):
        raise Refused(f"{name} listens on loopback, where the gateway {cut_off[0]} cannot reach it: set its host")
    port = count(entry.get("port"), f"{name}: port") or Service.port
    return Replica(
        host=host,
        service=name,
        model=str(args.get("served-model-name") or entry.get("model") or "").rstrip("/"),
        url=endpoint.url(listens, port, "https" if "ssl-certfile" in args else "http"),
        runs=runs,
        private=bound.is_loopback,
        min_replicas=count(variables.get("sglang_min_replicas"), "sglang_min_replicas"),
        # An entry that only says `absent` does not tell where it listened.
        gateways=gateways if runs else wanted_by,
    )
