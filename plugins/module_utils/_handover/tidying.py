# SPDX-License-Identifier: GPL-3.0-or-later
"""However a handover ends, the operator's files are saved and nothing of it stays on the units."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .. import _files, _paths
from .._errors import Failure
from .._report import Report
from .._service.slots import Slot
from .._service.snapshot import Deployment
from .._sglang import gate
from .._systemd import control
from .journal import Journal


def preserve(old: Deployment, report: Report, *, is_replaced: bool) -> None:
    """Record what ran, so that a recovery can tell, and copy what the operator has written."""
    if old.unrecorded:
        old.slot.write_keys(old.keys, "root")
        old.store.put(old.live)
        old.store.with_keys(old.keys).save()
    if is_replaced:
        written = [old.slot.path] if old.unrecorded else old.edited_files
        _keep_copies(filter(Path.exists, written), old.store.name, report)


def own_drop_ins(slot: Slot) -> list[Path]:
    return [path for path in slot.drop_ins() if path.parent.name == f"{slot.unit}.d"]


def set_aside(drop_ins: list[Path], name: str, report: Report) -> None:
    _keep_copies(drop_ins, name, report)
    for path in drop_ins:
        _files.remove(path)
        _files.remove_if_empty(path.parent)


def retire(slot: Slot) -> None:
    """Finish with a unit whose server is gone. Its shield stays until now, as the gate listens until now."""
    if slot.present():
        # This waits for systemd to finish the stop.
        control.systemctl("stop", slot.unit, check=False)
        control.systemctl("reset-failed", slot.unit, check=False)
    if slot.shield.exists():
        with suppress(Failure):
            gate.remove_shield(slot.shield.name)
        _files.remove(slot.shield)


def release(journal: Journal) -> None:
    """End the handover's hold on the units."""
    for move in journal.moves:
        for slot in move.slots:
            slot.end_override()
        move.new_slot.drop_claims()
    control.systemctl("daemon-reload")


def _keep_copies(paths: Iterable[Path], name: str, report: Report) -> None:
    folder = _paths.STATE / "saved" / name / time.strftime("%Y%m%dT%H%M%S")
    for path in paths:
        copy = folder / path.relative_to("/")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy)
        report.warn(f"{name}: {path}, which was written by hand, is saved as {copy}")
