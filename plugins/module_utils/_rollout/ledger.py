# SPDX-License-Identifier: GPL-3.0-or-later
"""The handover in progress, written down so that another process can finish or undo it."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path

from .. import _files, _paths
from .._engine.flags import Flags
from .original_slot import slot_of
from .revision import Revision
from .service import Policy
from .slots import Slot
from .store import FORMAT

PATH = _paths.STATE / "handover.json"


@dataclass
class Move:
    """One service's part."""

    name: str
    action: str
    # The live unit's letter, if there is one, and its successor's.
    old: str | None
    new: str
    adopted: str | None
    was_up: bool
    old_pid: int
    revision: Revision | None
    keys: Flags
    history: list[int]
    # The identity of the revision that a rollback leaves.
    abandons: str | None
    policy: Policy

    @property
    def old_slot(self) -> Slot | None:
        return slot_of(self.name, self.old, self.adopted) if self.old else None

    @property
    def new_slot(self) -> Slot:
        return slot_of(self.name, self.new, self.adopted)


@dataclass
class Ledger:
    moves: list[Move]
    # standby: the old servers are untouched. swapping: they may be down. committing: the new ones are verified.
    stage: str = "standby"
    boot: str = ""

    @classmethod
    def load(cls) -> Ledger | None:
        record = _files.read_record(PATH, FORMAT)
        if record is None:
            return None
        for move in record["moves"]:
            move.update(revision=move["revision"] and Revision(**move["revision"]), policy=Policy(**move["policy"]))
        return cls([Move(**move) for move in record["moves"]], record["stage"], record["boot"])

    @property
    def from_this_boot(self) -> bool:
        return self.boot == _boot()

    def reach(self, stage: str) -> None:
        _files.write_record(PATH, FORMAT, {**asdict(self), "stage": stage, "boot": _boot()})
        self.stage, self.boot = stage, _boot()

    def close(self) -> None:
        _files.remove(PATH)


def _boot() -> str:
    # The kernel's boot id is the node's; a container's boot shows in when its first process started.
    started = Path("/proc/1/stat").read_text(encoding="utf-8").rpartition(")")[2].split()[19]
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text(encoding='ascii').strip()}+{started}"
