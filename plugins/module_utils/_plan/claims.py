# SPDX-License-Identifier: GPL-3.0-or-later
"""Servers claim ports and GPUs, which tells what is refused and which changes must happen together."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .._errors import Refused
from .._host.sockets import overlap
from .._service.service import Service
from .._service.snapshot import Snapshot
from .._sglang.command import certain_gpus
from .change import Change


@dataclass(frozen=True)
class Claim:
    name: str
    host: str
    port: int
    gpus: Sequence[str] = ()
    shares_gpus: bool = False

    def clash(self, other: Claim) -> str | None:
        if self.port == other.port and overlap(self.host, other.host):
            return f"port {self.port}"
        shared = [gpu for gpu in self.gpus if gpu in other.gpus]
        if shared and not (self.shares_gpus and other.shares_gpus):
            return f"GPU {', '.join(shared)}"
        return None


def held(host: Snapshot, services: Sequence[Service]) -> dict[str, Claim]:
    """Whether a server shares its GPUs is the inventory's to say, since that needs no restart."""
    shares = {service.name: service.share_gpus for service in services}
    running = {name: old.live for name, old in host.deployed.items() if old.status.up}
    return {
        name: Claim(name, live.host, live.port, live.gpus, shares.get(name, live.share_gpus))
        for name, live in running.items()
    }


def wanted_by(change: Change) -> Claim:
    service = change.service
    if revision := change.revision or (None if change.action.starts_server else change.live):
        return Claim(change.name, revision.host, revision.port, revision.gpus, service.share_gpus)
    gpus = certain_gpus(change.config.flags, service.gpus or [])
    return Claim(change.name, service.host, service.port, gpus, service.share_gpus)


def refuse_clashes(changes: Sequence[Change], held: Mapping[str, Claim]) -> None:
    named = {change.name for change in changes}
    afterwards = [wanted_by(change) for change in changes if change.service.runs]
    afterwards += [claim for name, claim in held.items() if name not in named]
    for first, second in itertools.combinations(afterwards, 2):
        if clash := first.clash(second):
            cure = "its own port" if clash.startswith("port") else "its own gpus, or set share_gpus: true on both"
            raise Refused(f"{first.name} and {second.name} would both use {clash}: give each {cure}")


def groups(wanted: Mapping[str, Claim | None], held: Mapping[str, Claim]) -> list[list[str]]:
    """Order the services in `wanted` (None: to be stopped) into groups that succeed or fail as one.

    A service that needs what another holds now joins that one's group, so a failure brings both back.
    """
    group_of = {name: [name] for name in wanted}

    def join(first: str, second: str) -> None:
        merged = list(dict.fromkeys([*group_of[first], *group_of[second]]))
        group_of.update(dict.fromkeys(merged, merged))

    for (name, claim), other in itertools.product(wanted.items(), held):
        if claim and other in wanted and claim.clash(held[other]):
            join(other, name)
    # What is stopped may be making room in ways we cannot see, such as memory.
    newcomers = [name for name, claim in wanted.items() if claim and name not in held]
    for name, claim in wanted.items():
        if newcomers and claim is None and group_of[name] == [name]:
            join(name, newcomers[0])
    distinct = [list(group) for group in dict.fromkeys(map(tuple, group_of.values()))]
    return sorted(distinct, key=lambda group: all(wanted[name] for name in group))
