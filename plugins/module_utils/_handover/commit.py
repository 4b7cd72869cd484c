# SPDX-License-Identifier: GPL-3.0-or-later
"""A commit makes a verified handover permanent. Every step can be repeated, since a recovery may start over."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .. import _files, _paths
from .._errors import Damaged, Failure
from .._host import accounts
from .._report import Report
from .._service import salvage, unit_text
from .._service.request import Action
from .._service.revision import Revision
from .._service.slots import Slot
from .._service.store import Store
from .._systemd import control
from . import naming, tidying
from .journal import Journal, Move


def commit(journal: Journal, report: Report) -> None:
    for move in journal.moves:
        # A hand-written unit has given its name to its successor already.
        if move.old_slot and (move.old_slot.can_overlap or not move.revision):
            tidying.retire(move.old_slot)
    try:
        # What boots comes first, since that needs no free disk space.
        for move in journal.moves:
            _switch(move, report, has_booted=not journal.from_this_boot)
        for move in journal.moves:
            _settle_units(move, report)
    finally:
        staying = [move for move in journal.moves if move.revision]
        tidying.release(journal, [move.new_slot for move in staying if move.is_published])
        # It may have died since its checks, when it could not restart, or a boot has brought up its predecessor.
        for move in staying:
            unit = move.new_slot.public if move.is_published else move.new_slot.unit
            control.systemctl("start", "--no-block", unit, *move.dependents, check=False)
    for move in journal.moves:
        for slot in move.slots:
            naming.clear(slot)
        if move.revision:
            _record(move, move.revision)
        elif move.action is Action.REMOVE:
            _forget(move.name, report)
        else:
            replace(Store.load(move.name), held_back=move.holds_back).save()
    journal.close()


def _switch(move: Move, report: Report, *, has_booted: bool) -> None:
    old, new = move.old_slot, move.new_slot
    if not move.revision:
        if old := old or salvage.live_slot(move.name):
            _withdraw(old, for_good=move.action is Action.REMOVE)
        return
    if move.action is Action.UPDATE:
        tidying.preserve_late_edits(move.name, report)
        new.install(move.revision, move.keys)
    if not move.is_published:
        if old and has_booted:
            control.systemctl("stop", new.public, check=False)
        if old:
            tidying.preserve_late_edits(move.name, report)
        naming.publish(new)
    naming.set_second_names(new, present=new.can_overlap)
    if move.enables:
        naming.set_boot(new, enabled=True)


def _withdraw(slot: Slot, *, for_good: bool) -> None:
    # After a boot, or where its records are damaged, it runs under the service's name.
    control.systemctl("stop", slot.public, check=False)
    naming.set_boot(slot, enabled=False)
    if for_good and slot.can_overlap:
        naming.set_second_names(slot, present=False)
        _files.remove(slot.path)
        _files.remove(slot.public_path)


def _settle_units(move: Move, report: Report) -> None:
    if move.old_slot and move.action is not Action.STOP:
        if move.revision:
            wanted = tidying.own_drop_ins(move.new_slot)
            tidying.set_aside([path for path in move.old_slot.drop_ins() if path not in wanted], move.name, report)
        move.old_slot.uninstall(successor=move.new_slot if move.revision else None)
    # A companion whose text stays runs on. The others stop here, and the server's unit starts their successors.
    wanted_units = unit_text.companions(move.name, move.revision) if move.revision else {}
    for path in filter(Path.is_file, _paths.UNITS.glob(f"sglang-{move.name}:*")):
        if wanted_units.get(path.name) == path.read_text(encoding="utf-8"):
            del wanted_units[path.name]
        else:
            control.systemctl("stop", path.name, check=False)
            _files.remove(path)
    for name, text in wanted_units.items():
        _files.write(_paths.UNITS / name, text, 0o644)


def _record(move: Move, revision: Revision) -> None:
    store = move.new_slot.as_live_in(Store.load(move.name), move.history).with_keys(move.keys)
    forgiven = (revision.identity, revision.attempt(move.policy))
    rejected = {identity: reason for identity, reason in store.rejected.items() if identity not in forgiven}
    store = replace(store, last_number=max(store.last_number, revision.number), rejected=rejected, held_back=False)
    if move.abandons:
        store = store.rejecting(move.abandons, f"it was rolled back on {time.strftime('%Y-%m-%d %H:%M')}.")
    store.put(revision)
    store.save()
    store.drop_other_revisions()
    with suppress(Damaged):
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
