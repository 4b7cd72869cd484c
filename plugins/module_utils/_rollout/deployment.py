# SPDX-License-Identifier: GPL-3.0-or-later
"""A service as it is on the host."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from .._adoption import launch_line
from .._engine import gate_flag
from .._engine.flags import Flags
from .._host import processes, sockets
from .._systemd import control
from .._values import SERVICE_PORT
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
        running, _gate_port = gate_flag.split(processes.command_line(self.status.main_pid))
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
        return [*(self.slot.suspect_files(self.live) if edited else []), *self.slot.drop_ins()]


def running_port(status: control.Status) -> int | None:
    """From the process, since an edit by hand may have moved it. None if no server runs, or a file sets it."""
    lines = filter(None, (launch_line.parse(processes.command_line(pid)) for pid in status.pids()))
    port = next((line.args().get("port") for line in lines), None)
    return port if isinstance(port, int) else None


def is_serving(status: control.Status, default_port: int = SERVICE_PORT) -> bool:
    """Whether it listens, or is still answering on a connection."""
    return bool(sockets.held_by(status.pids(), sockets.on_port(running_port(status) or default_port)))


def survey(stores: Iterable[Store]) -> dict[str, Deployment]:
    deployed = [(store, Slot(store.name, store.slot, store.adopted)) for store in stores if store.slot]
    statuses = control.statuses([slot.unit for _store, slot in deployed])
    return {
        store.name: Deployment(store, store.revision(store.history[-1]), slot, statuses[slot.unit], slot.keys())
        for store, slot in deployed
    }
