# SPDX-License-Identifier: GPL-3.0-or-later
"""Reasons not to touch the host, found without starting anything."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from .. import _paths
from .._errors import Failure, Refused, about
from .._host import sockets
from .._jobs.report import Report
from .._systemd import control
from . import fetch, readiness
from .clashes import Claim, refuse_clashes
from .compare import Change
from .deployment import Deployment, is_serving
from .original_slot import kills_to_start
from .revision import Revision
from .slots import Slot


def before_fetching(changes: Sequence[Change], deployed: Mapping[str, Deployment]) -> None:
    refuse_clashes(claims_afterwards(changes, deployed))
    # A service that this run stops or restarts lets go of its port in time.
    leaving = [change.old.status for change in changes if change.old and change.action not in ("none", "relink")]
    leaving_pids = [pid for status in leaving for pid in status.pids()]
    for change in changes:
        if change.starts:
            with about(change.name):
                _require_free_port(wanted_claim(change), leaving_pids)
                _require_our_unit(change)
                readiness.require_working_driver(change)
                if change.action != "rollback":
                    fetch.require_local_parts(change.service)


def require_not_rejected(change: Change) -> None:
    revision, rejected = change.revision, change.store.rejected
    if not revision or change.action == "rollback" or (change.live and revision.settings == change.live.settings):
        return
    if reason := rejected.get(revision.attempt(change.service.policy)) or rejected.get(revision.identity):
        raise Refused(
            f"{change.name}: this configuration is not tried again, because {reason}"
            "\nChange it, or force it with -e sglang_force=true."
        )


def warn(change: Change, report: Report) -> None:
    """About what stands between this service and a clean rollback."""
    if not change.old or not change.service.runs:
        return
    for path in change.old.live.altered_paths():
        report.warn(
            f"{change.name}: {path} has changed since revision {change.old.live.number} started. A restart will use "
            "the new contents, and a rollback cannot bring back the old ones."
        )
    if change.action == "rollback" and change.revision:
        for path in change.revision.altered_paths():
            report.warn(f"{change.name}: {path} is no longer what revision {change.revision.number} was verified with.")
    if change.old.observed and change.replaced_keys():
        report.warn(f"{change.name}: should this change fail, the hand-written unit returns with its old key.")


def require_not_crashing(change: Change) -> None:
    """Between its crashes such a server is "active". A restart would not help, and it may be about to recover."""
    old = change.old
    if old and change.service.runs and old.status.restarts and not is_serving(old.status, old.live.port):
        raise Failure(f"it is not serving, after {old.status.restarts} crash(es): see journalctl -u {old.slot.unit}")


def claims_afterwards(changes: Sequence[Change], deployed: Mapping[str, Deployment]) -> list[Claim]:
    named = {change.name for change in changes}
    others = [claim for name, claim in claims_now(deployed).items() if name not in named]
    return [*(wanted_claim(change) for change in changes if change.service.runs or change.starts), *others]


def claims_now(deployed: Mapping[str, Deployment]) -> dict[str, Claim]:
    return {name: _claim(name, old.live, old.live.share_gpus) for name, old in deployed.items() if old.status.up}


def wanted_claim(change: Change) -> Claim:
    service = change.service
    if revision := change.revision or (None if change.starts else change.live):
        return _claim(change.name, revision, service.share_gpus)
    # Which of its GPUs it occupies is known only after validation, but never none of the first.
    first_gpu = [] if "base-gpu-id" in (change.meaning.flags if change.meaning else {}) else (service.gpus or [])[:1]
    return Claim(change.name, service.host, service.port, first_gpu, service.share_gpus)


def _claim(name: str, revision: Revision, shares_gpus: bool) -> Claim:
    return Claim(name, revision.host, revision.port, revision.gpus, shares_gpus)


def _require_free_port(claim: Claim, leaving_pids: Sequence[int]) -> None:
    sockets.require_own_address(claim.host)
    listeners = [
        each for each in sockets.on_port(claim.port) if each.listening and sockets.overlap(each.address, claim.host)
    ]
    leaving = sockets.held_by(leaving_pids, listeners) if listeners else []
    for listener in listeners:
        if listener not in leaving:
            raise Refused(f"port {claim.port} is already in use by {listener.holder()}")


def _require_our_unit(change: Change) -> None:
    if change.old and kills_to_start(change.old.live) and not change.service.policy.allow_kill_by_name:
        raise Refused(
            f"{change.old.slot.unit} kills processes by name when it starts, as it would after a failed change. "
            "Take that out of it, or set allow_kill_by_name: true"
        )
    slot = Slot(change.name, "a", change.store.adopted)
    usual = Slot(change.name, "a").alias
    path = _paths.UNITS / usual
    ours = path.resolve() in (slot.path.resolve(), slot.other.path.resolve())
    taken = os.path.lexists(path) or (not change.old and control.status(usual).loaded)
    if taken and not ours and not (change.old and change.old.observed and usual == slot.alias):
        raise Refused(f"{usual} exists and is not ours, or is masked: choose another name, or run the playbook adopt")
    if not change.old and (drop_ins := slot.drop_ins()):
        raise Refused(f"{drop_ins[0]} would apply to it: move that into the option unit, or remove it")
