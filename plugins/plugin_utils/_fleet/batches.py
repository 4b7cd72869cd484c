# SPDX-License-Identifier: GPL-3.0-or-later
"""Which hosts are changed together, and in which order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._errors import Refused
from .inventory import Replica

# The actions that stop a server.
DISRUPTIVE = ("restart", "rollback", "stop", "remove")
# What is to happen to each service that changes, by its replica's name.
Actions = Mapping[str, str]


def peers(replica: Replica, fleet: Sequence[Replica]) -> list[Replica]:
    """The other replicas that its clients can turn to."""
    return [
        each
        for each in (fleet if replica.reachable else ())
        if each.model == replica.model and each.name != replica.name and each.runs and each.reachable
        if bool(set(each.gateways) & set(replica.gateways)) or each.gateways == replica.gateways
    ]


def minimum(replica: Replica, fleet: Sequence[Replica]) -> int:
    """How many of its peers must be live while it is out."""
    has_peers = bool(peers(replica, fleet))
    retires_the_model = not replica.runs and not has_peers
    if replica.min_replicas is None or retires_the_model or not replica.reachable:
        return int(has_peers)
    return replica.min_replicas


def size(value: Any, hosts: int) -> int:
    text = str(value).strip() or "1"
    number = text.removesuffix("%")
    if not number.isdecimal() or not int(number):
        raise Refused(f"sglang_batch_size must be a number of hosts or a percentage, above 0, not {value!r}")
    return max(1, hosts * int(number) // 100) if text.endswith("%") else int(number)


def waves(host: str, fleet: Sequence[Replica], actions: Actions) -> list[list[str]]:
    """A host's services change in one transaction, except that replicas of one model take turns."""
    own = [each for each in fleet if each.host == host and each.name in actions]
    # A new replica has to be up before the model can spare an old one.
    taken = Counter({each.model for each in own if actions[each.name] == "start"})
    turns: dict[int, list[str]] = {}
    for replica in own:
        takes_turns = replica.reachable and actions[replica.name] in ("restart", "rollback")
        turns.setdefault(taken[replica.model] if takes_turns else 0, []).append(replica.service)
        taken[replica.model] += takes_turns
    return [turns[turn] for turn in sorted(turns)]


def arrange(fleet: Sequence[Replica], actions: Actions, batch_size: int) -> list[list[str]]:
    """One host first; after that, one replica of each model before the rest of that model."""
    changing: dict[str, list[Replica]] = {}
    for replica in (each for each in fleet if each.name in actions):
        changing.setdefault(replica.host, []).append(replica)
    stopping = {host: [each for each in own if actions[each.name] in DISRUPTIVE] for host, own in changing.items()}
    spare = {each.name: _spare(each, fleet) for own in stopping.values() for each in own}
    alone = {host for host in changing if len(waves(host, fleet, actions)) > 1}
    proven: set[str] = set()

    def fits(batch: list[str]) -> bool:
        unproven = Counter(model for host in batch for model in {each.model for each in changing[host]} - proven)
        out = Counter(each.model for host in batch for each in stopping[host] if each.reachable)
        return (
            len(batch) <= (batch_size if proven else 1)
            and not alone.intersection(batch)
            and all(number == 1 for number in unproven.values())
            and all(out[each.model] <= spare[each.name] for host in batch for each in stopping[host] if each.reachable)
        )

    # Hosts that only gain a server go first: they add capacity, and risk none.
    waiting = sorted(changing, key=lambda host: bool(stopping[host]))
    batches = []
    while waiting:
        batch = waiting[:1]
        for host in waiting[1:]:
            # Nor do they share a batch with the others, which may need them live.
            if bool(stopping[host]) == bool(stopping[batch[0]]) and fits([*batch, host]):
                batch.append(host)
        batches.append(batch)
        proven.update(each.model for host in batch for each in changing[host])
        waiting = [host for host in waiting if host not in batch]
    return batches


def _spare(replica: Replica, fleet: Sequence[Replica]) -> int:
    """How many of its model may be out at once, itself included."""
    others, wanted = len(peers(replica, fleet)), minimum(replica, fleet)
    if others < wanted:
        raise Refused(
            f"{replica.name} cannot be taken out: sglang_min_replicas is {wanted}, and the inventory has only "
            f"{others} other replicas of {replica.model}"
        )
    return others + 1 - wanted
