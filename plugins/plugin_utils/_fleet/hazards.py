# SPDX-License-Identifier: GPL-3.0-or-later
"""A fleet's changes are judged together, for what no single host can see."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from ...module_utils._errors import Refused
from ...module_utils._service.request import Offer, Outlook, Position
from ...module_utils._values import is_exposed
from . import batches
from .inventory import Replica

# Each pending change has its outlook, by its replica's name.
Outlooks = Mapping[str, Outlook]


def require_reachable(fleet: Sequence[Replica], outlooks: Outlooks) -> None:
    for replica in fleet:
        outlook = outlooks.get(replica.name, Outlook())
        retreats = (
            outlook.before and outlook.after and is_exposed(outlook.before.host) and not is_exposed(outlook.after.host)
        )
        if retreats and (others := [gateway for gateway in replica.wanted_by if gateway != replica.host]):
            raise Refused(
                f"{replica.name} would listen on loopback, where the gateway {others[0]} cannot reach it. "
                "Set its host, or leave it out of sglang_gateway_services"
            )


def rotating(fleet: Sequence[Replica], outlooks: Outlooks) -> set[str]:
    """Name the gateways behind which a key is replaced."""
    changing = [replica for replica in fleet if outlooks.get(replica.name, Outlook()).replaces_key]
    return {gateway for replica in changing for gateway in replica.gateways}


def require_whole_rotation(fleet: Sequence[Replica], gateway: str, covered: Collection[str]) -> None:
    """`covered` names the gateways and replicas of this run."""
    behind = [replica for replica in fleet if gateway in replica.gateways and replica.runs]
    if missing := [name for name in (gateway, *(replica.name for replica in behind)) if name not in covered]:
        raise Refused(
            f"a new key must reach the gateway {gateway} and all that is behind it, but this run leaves out "
            f"{', '.join(missing)}. Run it without --limit and sglang_only"
        )
    for replica in behind:
        others = len(batches.peers(replica, fleet))
        if batches.minimum(replica, others) > (half := (others + 1) // 2):
            raise Refused(
                f"while its key is replaced, {replica.model} is served by as few as {half} replicas: "
                "lower sglang_min_replicas for this run"
            )


def changes_hands(offer: Offer | None, successors: Collection[Offer | None]) -> bool:
    """Tell whether another model will answer on this port, so that no request may be held for it."""
    return bool(offer and any(each and each.port == offer.port and each.model != offer.model for each in successors))


def unmoved(positions: Mapping[str, Position]) -> set[str]:
    """Name the hosts of one service that its latest change has not reached, and that a rollback must leave."""
    moved = [each for each in positions.values() if each.earlier is not None]
    if not moved:
        return set()
    latest = max(moved, key=lambda each: each.changed_at)
    step = _step(latest)

    def is_unmoved(other: Position) -> bool:
        if not latest.changed_by:
            # Release 0.1.0 marked no revision.
            return bool(step) and all(other.now.get(name) == (latest.earlier or {}).get(name) for name in step)
        # With --limit, one change may have taken several runs.
        has_the_step = bool(step) and all(other.now.get(name) == latest.now.get(name) for name in step)
        return not (other.changed_by == latest.changed_by or (has_the_step and step <= _step(other)))

    return {host for host, each in positions.items() if is_unmoved(each)}


def _step(position: Position) -> set[str]:
    """Name the settings that its last change has touched."""
    earlier = position.earlier or {}
    return {name for name in {*earlier, *position.now} if earlier.get(name) != position.now.get(name)}
