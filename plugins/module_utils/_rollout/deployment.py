# SPDX-License-Identifier: GPL-3.0-or-later
"""A service as it is on the host."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .._engine import gate
from .._engine.flags import Flags
from .._host import processes
from .._systemd import control
from .revision import Revision
from .service import Service
from .slots import Slot
from .store import Store


@dataclass(frozen=True)
class Deployment:
    store: Store
    live: Revision
    slot: Slot
    status: control.Status
    keys: Flags
    # For a hand-written unit: what it runs, as an inventory would say it.
    observed: Service | None = None

    def runs_its_revision(self) -> bool:
        running, _gate_port = gate.split(processes.command_line(self.status.main_pid))
        # A launcher, or a script in the interpreter's place, changes the words up to the interpreter.
        command = self.slot.command(self.live)
        arguments = command[command.index(self.live.python) + 1 :]
        return bool(self.observed) or running[-len(arguments) :] == arguments

    def secrets(self) -> list[str]:
        return [*self.store.secrets(self.live), *(word for words in self.keys.values() for word in words)]

    def hand_edits(self) -> list[Path]:
        if self.observed:
            return []
        edited = self.slot.path.exists() and self.slot.digest() != self.store.unit_digest
        return [*(self.slot.files() if edited else []), *self.slot.drop_ins()]


def survey(stores: Iterable[Store]) -> dict[str, Deployment]:
    deployed = [(store, Slot(store.name, store.slot, store.adopted)) for store in stores if store.slot]
    statuses = control.statuses([slot.unit for _store, slot in deployed])
    return {
        store.name: Deployment(store, store.revision(store.history[-1]), slot, statuses[slot.unit], slot.keys())
        for store, slot in deployed
    }
