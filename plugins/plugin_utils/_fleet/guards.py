# SPDX-License-Identifier: GPL-3.0-or-later
"""The modules that guard a change are given these arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from ...module_utils import _values
from ...module_utils._checks.expectations import THROUGH_GATEWAY
from ...module_utils._service.request import Action, ServiceResult
from . import batches
from .inventory import Replica
from .state import Rollout, Standing, Wave, services_in

Entry = dict[str, Any]


def standing_workers(fleet: Sequence[Replica], gateway: str, rollout: Rollout | None) -> list[Entry]:
    """List the workers before any change. One that is about to change is left to its wave, and joins once verified."""
    rows = {row.name: row for row in rollout.rows} if rollout else {}
    entries = []
    for replica in fleet:
        if gateway in replica.gateways:
            row = rows.get(replica.name)
            settled = bool(row and row.outcome is Standing.UNCHANGED)
            if replica.runs and not (row and row.action is Action.START):
                entries.append({"name": replica.name, "url": replica.url, "state": "present" if settled else "known"})
            elif not replica.runs and (settled or not rollout):
                entries.append({"name": replica.name, "state": "absent"})
    return entries


def capacity(rollout: Rollout, services: Mapping[str, Sequence[str]], undo: bool) -> list[Entry]:
    """Say what to count for a batch's replicas that are behind no gateway. `services` has the names by host."""
    stopping = [each for host in services for each in _stopping(rollout, host, services[host], undo)]
    stopped = {replica.name for replica in stopping}
    running = {row.name: row.url for row in rollout.rows}
    models: dict[str, Entry] = {}
    for replica in stopping:
        peers = _running_peers(rollout, replica, services[replica.host])
        if not replica.gateways and (wanted := batches.minimum(replica, len(peers))):
            if replica.model not in models:
                staying = [_url(peer, running.get(peer.name)) for peer in peers if peer.name not in stopped]
                models[replica.model] = {"name": replica.model, "leaving": [], "staying": staying, "min_replicas": 0}
            model = models[replica.model]
            model["min_replicas"] = max(wanted, model["min_replicas"])
            model["leaving"].append(_url(replica, running.get(replica.name)))
    return list(models.values())


def leaving(rollout: Rollout, host: str, services: Sequence[str], undo: bool = False) -> list[Entry]:
    moving = [row.service for row in rollout.rows_of(host, services) if row.action.needs_handover]
    entries: dict[str, Entry] = {}
    # Those that go for good leave first, so that the gateway holds the requests of one that this leaves alone.
    for replica in sorted(_replicas(rollout, host, moving), key=lambda each: each.runs):
        peers = [peer.name for peer in _running_peers(rollout, replica, services)]
        (row,) = rollout.rows_of(host, [replica.service])
        entries[replica.name] = {
            "name": replica.name,
            "url": replica.url,
            "state": "drained",
            "min_replicas": batches.minimum(replica, len(peers)),
            "replicas": peers,
            "hold": not (row.takes_a_port if undo else row.yields_its_port),
        }
    return _by_gateway(rollout, entries)


def returning(rollout: Rollout, host: str, services: Sequence[str], wave: Wave) -> list[Entry]:
    """Whatever serves now goes back in: the new revision, or the old one that was kept or restored."""
    if not wave.leaving or wave.change.get("unreachable"):
        return []
    results = services_in(wave.change)
    entries: dict[str, Entry] = {}
    for replica in _replicas(rollout, host, services):
        result = results.get(replica.service)
        if result and result.done and not replica.runs:
            entries[replica.name] = {"name": replica.name, "state": "absent"}
        elif result and (result.done or (result.action is Action.NONE and replica.runs)):
            entries[replica.name] = {"name": replica.name, "url": _url(replica, result.url), "checks": _checks(result)}
        elif rollout.rows_of(host, [replica.service])[0].action is not Action.START:
            entries[replica.name] = {"name": replica.name}
    return _by_gateway(rollout, entries)


def _running_peers(rollout: Rollout, replica: Replica, services: Sequence[str]) -> list[Replica]:
    """Leave out a peer that starts in the same transaction, as under a new name, since it cannot be up before."""
    starting = {row.name for row in rollout.rows_of(replica.host, services) if row.action is Action.START}
    return [peer for peer in batches.peers(replica, rollout.fleet) if peer.name not in starting]


def _checks(result: ServiceResult) -> list[str]:
    """What the server itself does not pass cannot be held against the gateway. A sane answer is enough to ask for."""
    fair = {each.name for each in result.checks if each.status == "passed"}
    fair |= {each.name for each in result.checks if (each.name, each.status) == ("generation", "inconclusive")}
    return [name for name in THROUGH_GATEWAY if name in fair]


def _url(replica: Replica, own_url: str | None) -> str:
    """Before its change, and after a rollback, a server may listen elsewhere than the inventory says."""
    if not own_url:
        return replica.url
    own = urlsplit(own_url)
    host = urlsplit(replica.url).hostname if own.hostname in ("127.0.0.1", "::1") else own.hostname
    return _values.url(str(host), int(own.port or 0), own.scheme)


def _replicas(rollout: Rollout, host: str, services: Sequence[str]) -> list[Replica]:
    return [each for each in rollout.fleet if each.host == host and each.service in services]


def _stopping(rollout: Rollout, host: str, services: Sequence[str], undo: bool) -> list[Replica]:
    stopped = [row.service for row in rollout.rows_of(host, services) if undo or row.action.stops_server]
    return _replicas(rollout, host, stopped)


def _by_gateway(rollout: Rollout, entries: Mapping[str, Entry]) -> list[Entry]:
    workers: dict[str, list[Entry]] = {}
    gateways = {replica.name: replica.gateways for replica in rollout.fleet}
    for name, entry in entries.items():
        for gateway in gateways[name]:
            workers.setdefault(gateway, []).append(entry)
    return [{"gateway": gateway, "workers": own} for gateway, own in workers.items()]
