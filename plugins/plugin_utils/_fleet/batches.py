# SPDX-License-Identifier: GPL-3.0-or-later
"""Hosts are changed in batches, and a host's services in waves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...module_utils._errors import Refused
from ...module_utils._service.request import Action
from .inventory import Replica

# This is what happens to each service that changes, by its replica's name.
Actions = Mapping[str, Action]


def peers(replica: Replica, fleet: Sequence[Replica]) -> list[Replica]:
    """List the other replicas that its clients can turn to."""
    return [each for each in _pool(replica, fleet) if each.name != replica.name]


def minimum(replica: Replica, others: int) -> int:
    """Say how many of its peers, of which it has `others`, must be live while it is out."""
    retires_the_model = not replica.runs and not others
    if replica.min_replicas is None or retires_the_model or not replica.reachable:
        return min(others, 1)
    return replica.min_replicas


def size(value: Any, hosts: int) -> int:
    text = str(value).strip() or "1"
    number = text.removesuffix("%")
    if not number.isdecimal() or not int(number):
        raise Refused(f"sglang_batch_size must be one number of hosts or one percentage, above 0, not {value!r}")
    return max(1, hosts * int(number) // 100) if text.endswith("%") else int(number)


def waves(fleet: Sequence[Replica], actions: Actions, sick: Collection[str] = ()) -> dict[str, list[list[str]]]:
    """A host's services change in one transaction, except that replicas of one model take turns."""
    return {host: _turns(own, actions) for host, own in _changing(fleet, actions, sick).items()}


def arrange(fleet: Sequence[Replica], actions: Actions, batch_size: int, sick: Collection[str] = ()) -> list[list[str]]:
    """Put one host first and, after that, one replica of each model before the rest of that model."""
    changing = _changing(fleet, actions, sick)
    stopping = {
        host: [each for each in own if actions[each.name].stops_server and each.reachable]
        for host, own in changing.items()
    }
    spare = _spare([each for own in stopping.values() for each in own], fleet)
    alone = {host for host, own in changing.items() if len(_turns(own, actions)) > 1}
    proven: set[str] = set()

    def fits(batch: list[str]) -> bool:
        unproven = Counter(model for host in batch for model in {each.model for each in changing[host]} - proven)
        out = Counter(each.model for host in batch for each in stopping[host])
        return (
            not alone.intersection(batch)
            and all(number == 1 for number in unproven.values())
            and all(out[each.model] <= spare[each.name] for host in batch for each in stopping[host])
        )

    # Hosts that only gain a server go first, and those that lose one last: each stage may need the other's live.
    stage = {host: max(_stage(actions[each.name]) for each in own) for host, own in changing.items()}
    waiting = sorted(changing, key=stage.__getitem__)
    batches = []
    while waiting:
        batch = [waiting.pop(0)]
        for host in waiting:
            if len(batch) == (batch_size if proven else 1) or stage[host] != stage[batch[0]]:
                break
            if fits([*batch, host]):
                batch.append(host)
        for host in batch[1:]:
            waiting.remove(host)
        batches.append(batch)
        proven.update(each.model for host in batch for each in changing[host])
    return batches


def evenly(fleet: Sequence[Replica]) -> list[Replica]:
    """Order the replicas so that all models get through their first halves before any gets through its second."""
    sizes, seen, share = Counter(each.model for each in fleet), Counter[str](), {}
    for replica in fleet:
        share[replica.name] = seen[replica.model] / sizes[replica.model]
        seen[replica.model] += 1
    return sorted(fleet, key=lambda each: share[each.name])


def _changing(fleet: Sequence[Replica], actions: Actions, sick: Collection[str]) -> dict[str, list[Replica]]:
    """Put the sick first, since no other replica of their model may be taken out before they are back."""
    by_host: dict[str, list[Replica]] = {}
    for replica in sorted(fleet, key=lambda each: each.name not in sick):
        if replica.name in actions:
            by_host.setdefault(replica.host, []).append(replica)
    return by_host


def _stage(action: Action) -> int:
    if not action.stops_server:
        return 0
    return 1 if action.starts_server else 2


def _turns(own: Sequence[Replica], actions: Actions) -> list[list[str]]:
    # A new replica has to be up before the model can spare an old one.
    taken = Counter({each.model for each in own if actions[each.name] is Action.START})
    turns: dict[int, list[str]] = {}
    for replica in own:
        action, turn = actions[replica.name], 0
        if replica.reachable and action.stops_server and action.starts_server:
            turn = taken[replica.model]
            taken[replica.model] += 1
        turns.setdefault(turn, []).append(replica.service)
    return [turns[turn] for turn in sorted(turns)]


def _pool(replica: Replica, fleet: Sequence[Replica]) -> list[Replica]:
    if not replica.reachable:
        return []
    return [
        each
        for each in fleet
        if each.model == replica.model and each.runs and each.reachable
        if each.gateways == replica.gateways or set(each.gateways) & set(replica.gateways)
    ]


def _spare(replicas: Sequence[Replica], fleet: Sequence[Replica]) -> dict[str, int]:
    """Say for each how many of its model may be out at once, itself included."""
    kinds = {(each.model, tuple(each.gateways)): each for each in replicas}
    pools = {kind: len(_pool(example, fleet)) for kind, example in kinds.items()}
    spare = {}
    for replica in replicas:
        others = pools[replica.model, tuple(replica.gateways)]
        if replica.runs:
            others -= 1
        wanted = minimum(replica, others)
        if others < wanted:
            raise Refused(
                f"{replica.name} cannot be taken out: sglang_min_replicas is {wanted}, and the inventory has only "
                f"{others} other replicas of {replica.model}"
            )
        spare[replica.name] = others + 1 - wanted
    return spare
