# SPDX-License-Identifier: GPL-3.0-or-later
"""Making a verified handover permanent. Every step can be repeated, since recovery may start over."""

from __future__ import annotations

import time
from pathlib import Path

from .. import _files, _paths
from .._errors import Failure
from .._host import accounts
from .._jobs.report import Report
from .._systemd import control
from .ledger import Ledger, Move
from .saved import set_aside
from .store import Store
from .tidying import release, retire


def commit(ledger: Ledger, report: Report) -> None:
    retire(move.old_slot for move in ledger.moves if move.old_slot)
    # The links first: they need no free disk space, and decide what boots.
    for move in ledger.moves:
        if move.revision:
            move.new_slot.become_the_service(at_boot=True)
        elif move.old_slot and move.action == "stop":
            move.old_slot.become_the_service(at_boot=False)
        elif move.old_slot:
            move.old_slot.remove_the_service()
    try:
        for move in ledger.moves:
            if move.old_slot and move.action != "stop":
                own = f"{move.new_slot.unit}.d"
                drop_ins = [path for path in move.old_slot.drop_ins() if move.revision and path.parent.name != own]
                set_aside(drop_ins, move.name, report)
                move.old_slot.uninstall()
    finally:
        release(ledger)
        # It may have died since its checks, when it could not restart, or a boot has brought up its predecessor.
        for move in ledger.moves:
            if move.revision:
                control.systemctl("start", "--no-block", move.new_slot.unit, check=False)
    for move in ledger.moves:
        if move.action == "remove":
            _forget(move.name, report)
        else:
            _record(move)
    ledger.close()


def _record(move: Move) -> None:
    if not move.revision:
        return
    store = Store.load(move.name)
    store.put(move.revision)
    store.slot, store.history, store.unit_digest = move.new_slot.letter, move.history, move.new_slot.digest()
    if move.revision.original:
        # It is the operator's again, and is looked at anew in every run.
        store.slot, store.history = None, []
    store.last_number = max(store.last_number, move.revision.number)
    store.keys.update(move.keys)
    for forgiven in (move.revision.identity, move.revision.attempt(move.policy)):
        store.rejected.pop(forgiven, None)
    if move.abandons:
        store.reject(move.abandons, f"it was rolled back on {time.strftime('%Y-%m-%d %H:%M')}.")
    store.save()
    store.drop_other_revisions()
    needed = {"home", *(Path(revision.cache).name for revision in store.revisions())}
    for cache in (_paths.CACHES / move.name).glob("*"):
        if cache.name not in needed:
            _files.remove(cache)


def _forget(name: str, report: Report) -> None:
    try:
        accounts.remove_if_ours(f"sglang-{name}")
    except Failure as failure:
        report.warn(f"{name}: its user stays, because {failure}")
    _files.remove(_paths.CACHES / name)
    _files.remove(Store(name).folder)
