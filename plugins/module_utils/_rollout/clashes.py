# SPDX-License-Identifier: GPL-3.0-or-later
"""Ports and GPUs: who may have them, and which changes must happen together."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .._engine.flags import Flags, number
from .._errors import Refused
from .._host.nvidia import Gpu
from .._host.sockets import overlap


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


def refuse_clashes(claims: Sequence[Claim]) -> None:
    for first, second in itertools.combinations(claims, 2):
        if clash := first.clash(second):
            cure = "its own port" if clash.startswith("port") else "its own gpus, or set share_gpus: true on both"
            raise Refused(f"{first.name} and {second.name} would both use {clash}: give each {cure}")


def visible_gpus(env: Mapping[str, str]) -> list[str] | None:
    """None for all. Like CUDA, this reads the list as far as it makes sense."""
    if "CUDA_VISIBLE_DEVICES" not in env:
        return None
    entries = (re.match(r"\d+|(GPU|MIG)-[\w/-]+", entry.strip()) for entry in env["CUDA_VISIBLE_DEVICES"].split(","))
    return [entry[0] for entry in itertools.takewhile(bool, entries) if entry]


def gpus_used(flags: Flags, visible: Sequence[str] | None, present: Sequence[Gpu]) -> list[str]:
    """The GPUs that a server will occupy, by index where the driver knows them. `visible` None means all."""
    if not present:
        return list(visible or ())
    if flags.get("device") == ["cpu"]:
        return []
    indices = [gpu.index for gpu in present] if visible is None else [_index(name, present) for name in visible]
    replicas = 1 if "enable-dp-attention" in flags else number(flags, "dp-size", 1)
    ranks = int(
        number(flags, "tp-size", 1) * number(flags, "pp-size", 1) * replicas // max(1, number(flags, "nnodes", 1))
    )
    first, step = int(number(flags, "base-gpu-id", 0)), max(1, int(number(flags, "gpu-id-step", 1)))
    used = indices[first::step][:ranks]
    if len(used) < ranks:
        raise Refused(f"its parallelism needs {ranks} GPUs, but it can use only {len(used)}")
    return used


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


def _index(name: str, present: Sequence[Gpu]) -> str:
    for gpu in present:
        if name == gpu.index or (name.startswith("GPU-") and gpu.uuid.startswith(name)):
            return gpu.index
    if name.startswith("MIG-"):
        return name
    raise Refused(f"this host has no GPU {name}; nvidia-smi shows {', '.join(gpu.index for gpu in present)}")
