# SPDX-License-Identifier: GPL-3.0-or-later
"""The handover in progress is written down, so that another process can finish or undo it."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from enum import Enum
from pathlib import Path

from .. import _files, _paths, _records
from .._plan.change import Change
from .._service.request import Action
from .._service.revision import Revision
from .._service.service import Policy
from .._service.slots import HandWrittenSlot, Slot, next_letter, slot_of
from .._service.store import REVISIONS_KEPT
from .._sglang.flags import Flags


class Stage(str, Enum):
    # The old servers are untouched.
    STANDBY = "standby"
    # The old servers may be down.
    SWAPPING = "swapping"
    # The new servers are verified, and there is no way back.
    COMMITTING = "committing"


@dataclass(frozen=True)
class Move:
    """A move is one service's part in a handover."""

    name: str
    action: Action
    # These are the letters of the slot that is given up, if any, and of the one that is taken.
    old: str | None
    new: str
    adopted: str | None
    was_up: bool
    old_pid: int
    revision: Revision | None
    keys: Flags
    history: list[int]
    # A rollback leaves the revision of this identity.
    abandons: str | None
    policy: Policy
    enables: bool = True
    # A stop takes it out of the boot, to which its next start returns it.
    holds_back: bool = False
    # These running units stop with the old server, and start again after it, as in a plain restart.
    dependents: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, change: Change, *, trial: bool = False, run: str = "") -> Move:
        old, live, revision = change.old, change.live, change.revision
        history, policy, abandons = change.store.history, change.service.policy, None
        if revision and live and change.action is Action.ROLLBACK:
            history, policy = history[:-1], replace(policy, expect=revision.expect)
            abandons = None if live.trial else live.identity
        elif revision:
            is_variant = live is not None and (live.trial or revision.number != live.number)
            service = change.service
            revision = replace(revision, trial=trial and is_variant, share_gpus=service.share_gpus, entry=service.entry)
            if revision.number not in history:
                revision = replace(revision, made_at=time.time(), made_by=run)
                lasting = history[:-1] if live and live.trial else history
                room = REVISIONS_KEPT + 1 if revision.trial else REVISIONS_KEPT
                history = [*lasting, revision.number][-room:]
        stays = old and change.action is Action.UPDATE
        return cls(
            name=change.name,
            action=change.action,
            old=old.slot.letter if old and not stays else None,
            new=old.slot.letter if old and stays else next_letter(old.slot if old else None, revision),
            adopted=change.store.adopted,
            was_up=bool(old and old.status.up),
            old_pid=old.status.main_pid if old else 0,
            revision=revision and replace(revision.under(policy), key_names=sorted(change.keys)),
            keys=change.keys,
            history=history,
            abandons=abandons,
            policy=policy,
            enables=change.enables,
            holds_back=bool(old and (old.enabled or old.held_back)),
        )

    @property
    def old_slot(self) -> Slot | None:
        return slot_of(self.name, self.old, self.adopted) if self.old else None

    @property
    def new_slot(self) -> Slot:
        return slot_of(self.name, self.new, self.adopted)

    @property
    def slots(self) -> list[Slot]:
        return [*filter(None, [self.old_slot]), self.new_slot]

    @property
    def can_overlap(self) -> bool:
        return all(slot.can_overlap for slot in self.slots)

    @property
    def is_published(self) -> bool:
        """Tell whether the new unit has become the service's file, once it has been installed."""
        return not (self.new_slot.can_overlap and self.new_slot.path.exists())

    @property
    def took_the_name_early(self) -> bool:
        """Tell whether a hand-written unit is back in its place, so that a boot before the commit would start it."""
        slot = self.new_slot
        return bool(self.revision and isinstance(slot, HandWrittenSlot) and slot.is_installed(self.revision))


@dataclass(frozen=True)
class Journal:
    moves: list[Move]
    stage: Stage = Stage.STANDBY
    boot: str = ""

    @classmethod
    def load(cls) -> Journal | None:
        return _records.read(cls, _paths.HANDOVER)

    @property
    def from_this_boot(self) -> bool:
        return self.boot == _boot()

    def reach(self, stage: Stage) -> Journal:
        reached = replace(self, stage=stage, boot=_boot())
        _records.write(_paths.HANDOVER, reached)
        return reached

    def close(self) -> None:
        _files.remove(_paths.HANDOVER)


def _boot() -> str:
    # The kernel's boot id is the node's; a container's boot shows in when its first process started.
    started = Path("/proc/1/stat").read_text(encoding="utf-8").rpartition(")")[2].split()[19]
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text(encoding='ascii').strip()}+{started}"
