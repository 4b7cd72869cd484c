# SPDX-License-Identifier: GPL-3.0-or-later
"""However a handover ends, the operator's files are saved and nothing of it stays on the units."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from .. import _files, _paths
from .._host import netfilter
from .._report import Report
from .._service.slots import Slot
from .._service.snapshot import Deployment, is_serving
from .._service.store import Store
from .._systemd import control
from . import holds, naming
from .journal import Journal


def mend(old: Deployment, report: Report) -> None:
    """Bring a service's files into the shape that a handover starts from. Its server runs on."""
    slot, store = old.slot, replace(old.store, held_back=old.held_back)
    if old.is_salvaged:
        keep_copies(filter(Path.exists, [store.file]), store.name, report, "was damaged")
    if old.is_salvaged or old.is_apart:
        store.save()
    if old.is_apart:
        if slot.public_path.exists() and slot.public_path.read_bytes() != slot.path.read_bytes():
            keep_copies([slot.path], store.name, report, "stood beside the edited unit")
        public = control.status(slot.public)
        if public.id == slot.public != control.status(slot.unit).id and is_serving(public):
            retire(slot)
        naming.flatten(slot)


def preserve(old: Deployment, report: Report, *, is_replaced: bool) -> None:
    """Record what ran, so that a recovery can tell, and copy what the operator has written."""
    if old.unrecorded:
        old.slot.write_keys(old.keys, old.live)
        old.store.put(old.live)
        old.store.with_keys(old.keys).save()
        if is_replaced:
            keep_copies(filter(Path.exists, [old.slot.public_path]), old.store.name, report)


def preserve_edits(old: Deployment, report: Report) -> None:
    keys = [old.slot.parts.keys_file] if old.altered_keys else []
    keep_copies(filter(Path.exists, [*old.edited_files, *old.drop_ins, *keys]), old.store.name, report)


def preserve_late_edits(name: str, report: Report) -> None:
    """Copy what was edited after the run had looked, and is about to be overwritten."""
    store = Store.load(name)
    if store.slot and (live := store.live()):
        keep_copies(filter(Path.exists, Slot(name, store.slot, store.adopted).edited_files(store, live)), name, report)


def own_drop_ins(slot: Slot) -> list[Path]:
    return [path for path in slot.drop_ins() if path.parent.name == f"{slot.unit}.d"]


def set_aside(drop_ins: list[Path], name: str, report: Report) -> None:
    keep_copies(drop_ins, name, report)
    for path in drop_ins:
        _files.remove(path)
        _files.remove_if_empty(path.parent)


def retire(slot: Slot) -> None:
    """Finish with a unit whose server is gone."""
    # This waits for systemd to finish the stop.
    control.systemctl("stop", slot.unit, check=False)
    control.systemctl("reset-failed", slot.unit, check=False)
    # The kill that ends a drain may have hit the unit's own hook for this.
    netfilter.remove_table(slot.parts.firewall_table)


def release(journal: Journal, staying: Sequence[Slot]) -> None:
    """End the handover's hold on the clients and the units, and give the units that stay their services' names."""
    holds.end_all()
    for move in journal.moves:
        for slot in move.slots:
            slot.end_override()
    naming.settle([slot for slot in staying if slot.can_overlap], [move.new_slot for move in journal.moves])


def keep_copies(paths: Iterable[Path], name: str, report: Report, why: str = "was written by hand") -> None:
    """Copy each file, unless an earlier run has saved the same."""
    saved = _paths.STATE / "saved" / name
    folder = saved / time.strftime("%Y%m%dT%H%M%S")
    for path in paths:
        earlier = [each / path.relative_to("/") for each in sorted(saved.glob("*"))]
        copy = next((each for each in earlier if each.is_file() and each.read_bytes() == path.read_bytes()), None)
        if not copy:
            copy = folder / path.relative_to("/")
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy)
        report.warn(f"{name}: {path}, which {why}, is saved as {copy}")
