# SPDX-License-Identifier: GPL-3.0-or-later
"""A service as it is on the host."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .._engine import gate
from .._host import processes
from .._systemd import control
from .revision import Revision
from .slots import Slot
from .store import Store


@dataclass(frozen=True)
class Deployment:
    store: Store
    live: Revision
    slot: Slot
    status: control.Status

    def runs_its_revision(self) -> bool:
        running, _gate_port = gate.split(processes.command_line(self.status.main_pid))
        # A wrapper script in the interpreter's place changes the words before "-m".
        arguments = self.slot.command(self.live)[1:]
        return running[-len(arguments) :] == arguments

    def hand_edits(self) -> list[Path]:
        edited = self.slot.path.exists() and self.slot.digest() != self.store.unit_digest
        return [*(self.slot.files() if edited else []), *self.slot.drop_ins()]


def survey(stores: Iterable[Store]) -> dict[str, Deployment]:
    deployed = [(store, Slot(store.name, store.slot)) for store in stores if store.slot]
    statuses = control.statuses([slot.unit for _store, slot in deployed])
    return {
        store.name: Deployment(store, store.revision(store.history[-1]), slot, statuses[slot.unit])
        for store, slot in deployed
    }
