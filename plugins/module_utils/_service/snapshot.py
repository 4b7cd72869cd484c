# SPDX-License-Identifier: GPL-3.0-or-later
"""The host is read once into a snapshot, from which all that follows is decided."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .._errors import Damaged
from .._host import processes, sockets
from .._runtime.recipe import is_built
from .._sglang import command as sglang
from .._sglang import launch_line
from .._sglang.flags import Flags
from .._systemd import control
from .._values import SERVICE_PORT
from . import salvage
from .revision import Revision
from .service import Service
from .settings import Settings
from .slots import HAND_WRITTEN, Slot, slot_of
from .store import Store, names


@dataclass(frozen=True)
class Edit:
    """An edit by hand to one of our units is told in the inventory's terms."""

    files: list[Path]
    # There is one line for each flag, variable or directive.
    changes: list[str]
    # This entry keeps the edit, and differs in these settings. Both are None if no entry can.
    entry: dict[str, Any] | None = None
    settings: Mapping[str, str | None] | None = None

    def kept_by(self, wanted: Settings) -> bool:
        return self.settings is not None and all(wanted.get(name) == value for name, value in self.settings.items())

    def __str__(self) -> str:
        return "".join([", ".join(map(str, self.files)), *(f"\n  {change}" for change in self.changes)])


@dataclass(frozen=True)
class Earlier:
    """A rollback leads to this revision."""

    revision: Revision
    altered_paths: list[str] = field(default_factory=list)
    # These are the keys in its hand-written unit, if it has one.
    own_keys: Flags = field(default_factory=dict)


@dataclass(frozen=True)
class Deployment:
    """A service is on the host like this. The defaults describe one with which all is well."""

    store: Store
    live: Revision
    slot: Slot
    status: control.Status
    keys: Flags
    has_unit: bool = True
    has_runtime: bool = True
    runs_its_revision: bool = True
    # Between its crashes, such a server is "active".
    is_crashing: bool = False
    is_suspended: bool = False
    is_listening: bool = True
    enabled: bool = True
    # It is to be enabled again, since only `state: stopped` has disabled it.
    held_back: bool = False
    # Its unit still has its slot's name, as release 0.1.0 left it.
    is_apart: bool = False
    # Its state was lost or damaged, and `store` is rebuilt.
    is_salvaged: bool = False
    # Its file of keys holds these, which are not what we wrote.
    altered_keys: Flags | None = None
    # These paths lead elsewhere than when the revision was made.
    moved_links: list[str] = field(default_factory=list)
    altered_paths: list[str] = field(default_factory=list)
    edited_files: list[Path] = field(default_factory=list)
    drop_ins: list[Path] = field(default_factory=list)
    edit: Edit | None = None
    earlier: Earlier | None = None
    # A hand-written unit has no record until its first change. It runs what this service describes.
    unrecorded: Service | None = None

    @property
    def has_hand_edits(self) -> bool:
        return bool(self.edited_files or self.drop_ins)

    @property
    def is_as_verified(self) -> bool:
        """Tell whether the latest checks hold for what serves: the same process, or one started from the same files."""
        is_alike = self.runs_its_revision and not (
            self.altered_paths or self.has_hand_edits or self.altered_keys is not None
        )
        return self.is_healthy and (is_alike or self.status.main_pid == self.live.verified_pid)

    @property
    def is_healthy(self) -> bool:
        return self.status.state == "active" and self.is_listening and not (self.is_crashing or self.is_suspended)

    def secrets(self) -> list[str]:
        keys = [*self.keys.values(), *(self.altered_keys or {}).values(), *sglang.private(self.live.flags).values()]
        return [
            *self.store.secrets(self.live),
            *self.slot.admin_env().values(),
            *(word for words in keys for word in words),
        ]


@dataclass(frozen=True)
class Snapshot:
    stores: dict[str, Store]
    deployed: dict[str, Deployment]
    # This says by name why a service cannot be read.
    damaged: dict[str, str] = field(default_factory=dict)

    def store(self, name: str) -> Store:
        return self.stores.get(name) or Store(name)

    def units_to_adopt(self, services: Sequence[Service]) -> list[tuple[Service, str]]:
        """Pair services with the hand-written units that they stand for, and that are not in the snapshot."""
        units = [(each, each.adopts or self.store(each.name).adopted) for each in services]
        return [(each, unit) for each, unit in units if unit and each.name not in {*self.deployed, *self.damaged}]


def take(*, going_back: bool = False) -> Snapshot:
    stores, salvaged, deployed, damaged = {}, set(), {}, {}
    for name in names():
        try:
            stores[name], is_salvaged = _store(name)
            salvaged |= {name} if is_salvaged else set()
        except Damaged as damage:
            stores[name], damaged[name] = Store(name), str(damage)
    slots = {name: Slot(name, store.slot, store.adopted) for name, store in stores.items() if store.slot}
    statuses = control.statuses([slot.public for slot in slots.values()])
    for name, slot in slots.items():
        try:
            found = _deployment(stores[name], slot, _status(slot, statuses[slot.public]), going_back)
            deployed[name] = replace(found, is_salvaged=name in salvaged)
        except Damaged as damage:
            damaged[name] = str(damage)
    return Snapshot(stores, deployed, damaged)


def is_serving(status: control.Status, default_port: int = SERVICE_PORT) -> bool:
    """Tell whether a unit's server listens, or is still answering on a connection."""
    pids = status.pids()
    return bool(sockets.held_by(pids, sockets.on_port(launch_line.running_port(pids) or default_port)))


def _store(name: str) -> tuple[Store, bool]:
    """Return the store, and whether it had to be rebuilt."""
    store = None
    with suppress(Damaged):
        store = Store.load(name)
    if store and store.slot and store.history:
        return store, False
    rebuilt = salvage.rebuilt_store(name)
    return rebuilt or store or Store(name), bool(rebuilt)


def _status(slot: Slot, public: control.Status) -> control.Status:
    """Where `sed -i` has replaced the link of release 0.1.0, the service's name may lead to a second unit."""
    if slot.path.exists() and not is_serving(public) and (own := control.status(slot.unit)).up:
        return own
    return public


def _deployment(store: Store, slot: Slot, status: control.Status, going_back: bool) -> Deployment:
    live = store.revision(store.history[-1])
    running, _gate_port = sglang.without_gate(processes.command_line(status.main_pid))
    # A launcher, or a script in the interpreter's place, changes the words up to the interpreter.
    command = slot.command(live)
    arguments = command[command.index(live.python) + 1 :]
    keys, on_disk = {name: store.keys.get(name, []) for name in live.key_names}, slot.keys()
    enabled, is_listening = bool(slot.boot_links()), is_serving(status, live.port)
    return Deployment(
        store,
        live,
        slot,
        status,
        keys,
        has_unit=slot.file.exists(),
        has_runtime=is_built(live.python),
        runs_its_revision=running[-len(arguments) :] == arguments,
        is_crashing=bool(status.restarts) and not is_listening,
        is_listening=is_listening,
        is_suspended=any(map(processes.is_suspended, status.pids())),
        enabled=enabled,
        # Release 0.1.0 kept its link when it stopped a service, whereas `systemctl disable` removes that.
        held_back=not enabled and (store.held_back or slot.public_path.is_symlink()),
        is_apart=slot.path.exists(),
        altered_keys=None if on_disk == sglang.private(live.flags) | keys else on_disk,
        moved_links=live.moved_links(),
        altered_paths=live.altered_paths(),
        edited_files=slot.edited_files(store, live),
        drop_ins=slot.drop_ins(),
        earlier=_earlier(store) if going_back or live.trial else None,
    )


def _earlier(store: Store) -> Earlier | None:
    if len(store.history) < 2:
        return None
    revision = store.revision(store.history[-2])
    return Earlier(revision, revision.altered_paths(), slot_of(store.name, HAND_WRITTEN, store.adopted).keys())
