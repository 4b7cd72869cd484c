# SPDX-License-Identifier: GPL-3.0-or-later
"""A commit makes a verified handover permanent. Every step can be repeated, since a recovery may start over."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path

from .. import _files, _paths
from .._errors import Failure
from .._host import accounts
from .._report import Report
from .._service.request import Action
from .._service.revision import Revision
from .._service.store import Store
from .._systemd import control
from . import tidying
from .journal import Journal, Move


def commit(journal: Journal, report: Report) -> None:
    for slot in filter(None, (move.old_slot for move in journal.moves)):
        tidying.retire(slot)
    # The links come first, since they need no free disk space and decide what boots.
    for move in journal.moves:
        _relink(move)
    try:
        for move in journal.moves:
            _settle_units(move, report)
    finally:
        tidying.release(journal)
        # It may have died since its checks, when it could not restart, or a boot has brought up its predecessor.
        for move in journal.moves:
            if move.revision:
                control.systemctl("start", "--no-block", move.new_slot.unit, check=False)
    for move in journal.moves:
        if move.revision:
            _record(move, move.revision)
        elif move.action is Action.REMOVE:
            _forget(move.name, report)
    journal.close()


def _relink(move: Move) -> None:
    if move.revision:
        move.new_slot.become_the_service(at_boot=True)
    elif move.old_slot and move.action is Action.STOP:
        move.old_slot.become_the_service(at_boot=False)
    elif move.old_slot:
        move.old_slot.remove_the_service()


def _settle_units(move: Move, report: Report) -> None:
    if move.old_slot and move.action is not Action.STOP:
        if move.revision:
            wanted = tidying.own_drop_ins(move.new_slot)
            tidying.set_aside([path for path in move.old_slot.drop_ins() if path not in wanted], move.name, report)
        move.old_slot.uninstall()
    if move.revision and move.action is Action.UPDATE:
        move.new_slot.install(move.revision, move.keys)
    # A companion whose text stays runs on. The others stop here, and the server's unit starts their successors.
    units = move.new_slot.units(move.revision) if move.revision else {}
    for path in filter(Path.is_file, _paths.UNITS.glob(f"sglang-{move.name}:*")):
        if units.get(path.name) != path.read_text(encoding="utf-8"):
            control.systemctl("stop", path.name, check=False)
            _files.remove(path)
    for name in units.keys() - {move.new_slot.unit}:
        _files.write(_paths.UNITS / name, units[name], 0o644)


def _record(move: Move, revision: Revision) -> None:
    store = move.new_slot.as_live_in(Store.load(move.name), move.history).with_keys(move.keys)
    forgiven = (revision.identity, revision.attempt(move.policy))
    rejected = {identity: reason for identity, reason in store.rejected.items() if identity not in forgiven}
    store = replace(store, last_number=max(store.last_number, revision.number), rejected=rejected)
    if move.abandons:
        store = store.rejecting(move.abandons, f"it was rolled back on {time.strftime('%Y-%m-%d %H:%M')}.")
    store.put(revision)
    store.save()
    store.drop_other_revisions()
    needed = {"home", *(Path(each.cache).name for each in store.revisions())}
    for cache in (_paths.CACHES / move.name).glob("*"):
        if cache.name not in needed:
            _files.remove(cache)


def _forget(name: str, report: Report) -> None:
    try:
        accounts.remove_if_ours(f"sglang-{name}")
    except Failure as failure:
        report.warn(f"{name}: its user stays, because {failure}")
    _files.remove(_paths.CACHES / name)
    Store(name).delete()
