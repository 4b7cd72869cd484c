# SPDX-License-Identifier: GPL-3.0-or-later
"""A restore undoes a handover: the new servers go, and the last good revisions serve again."""

from __future__ import annotations

import os
from contextlib import closing, suppress

from .. import _files, _paths
from .._checks.outcome import Status, overall
from .._errors import Damaged, Failure
from .._report import Report
from .._service import salvage
from .._service import store as stores
from .._service.request import Action
from .._service.slots import Slot
from .._service.store import Store
from .._sglang.command import private
from .._systemd import control
from . import commit, holds, naming, tidying, verification
from .incoming import Incoming
from .journal import Journal, Move, Stage
from .outgoing import Outgoing
from .swap import Swap

# A server that has stopped answering will never finish its requests.
_DRAIN_SECONDS = 10
_SEQUELS: dict[Status | None, str] = {
    "passed": " and verified",
    "failed": ", with the faults that it had before",
    **dict.fromkeys(("inconclusive", None), ", though some checks proved nothing"),
}
# Each move is paired with the slot of its last good revision.
Returning = list[tuple[Move, Slot]]


def recover(report: Report) -> str | None:
    """Settle a handover whose process is gone, and say what became of it."""
    try:
        journal = Journal.load()
        return _finish_or_undo(journal, report) if journal else None
    except Damaged as damage:
        return _clear_unknown_handover(report, damage)


def _finish_or_undo(journal: Journal, report: Report) -> str:
    for move in journal.moves:
        report.redact.add(word for words in move.keys.values() for word in words)
        if move.action is not Action.REMOVE or move.old:
            store = Store.load(move.name)
            report.redact.add([*store.secrets(store.live()), *store.secrets(move.revision)])
    booted_into_it = not journal.from_this_boot and any(move.took_the_name_early for move in journal.moves)
    if journal.stage is Stage.COMMITTING or booted_into_it:
        commit.commit(journal, report)
        return "The revision that it was bringing up had been verified, and is now committed."
    return restore(journal, report)


def restore(journal: Journal, report: Report, *, stopped_at: float | None = None) -> str:
    """Return, in words, what serves now."""
    returning: Returning = []
    old_slots = [move.old_slot for move in journal.moves if move.old_slot]
    try:
        # After a boot the last good revisions have come back by themselves.
        if journal.stage is Stage.SWAPPING and journal.from_this_boot:
            _resume(journal)
            returning = [(move, slot) for move in journal.moves if (slot := move.old_slot) and _was_stopped(move, slot)]
        outcome = _swap_back(journal, returning, report, stopped_at)
    except Exception as error:
        names = ", ".join([move.name for move, _slot in returning] or [move.name for move in journal.moves])
        outcome = f"RESTORING THE LAST GOOD REVISION FAILED TOO, and {names} may be DOWN: {error}"
    try:
        _retire_newcomers(journal, report)
    finally:
        tidying.release(journal, old_slots)
        # Whatever happened above, systemd keeps trying from here on, unless the unit would kill by name.
        were_up = [move for move in journal.moves if move.was_up] if journal.from_this_boot else []
        for move in were_up:
            live = Store.load(move.name).live()
            if (live and not live.kills_by_name) or control.status(move.new_slot.public).up:
                control.systemctl("start", "--no-block", move.new_slot.public, *move.dependents, check=False)
    try:
        _remove_files(journal, old_slots)
    except OSError as error:
        outcome += f" The next rollout will remove the handover's files, since this one cannot: {error}"
    return outcome


def _resume(journal: Journal) -> None:
    """An earlier restore may have got as far as giving the old units their names back."""
    for move in journal.moves:
        slot = move.old_slot
        if slot and slot.can_overlap and not naming.is_aside(slot) and (live := Store.load(move.name).live()):
            naming.step_aside(slot, live)
            control.systemctl("daemon-reload")


def _was_stopped(move: Move, slot: Slot) -> bool:
    status = control.status(slot.unit)
    return move.was_up and not (status.up and status.main_pid == move.old_pid)


def _swap_back(journal: Journal, returning: Returning, report: Report, stopped_at: float | None) -> str:
    outgoing = []
    for move in journal.moves:
        if move.old_slot and not move.old_slot.can_overlap:
            naming.drop_claims(move.new_slot)
        if move.revision and _is_there(move):
            patience = min(_DRAIN_SECONDS, move.policy.drain_timeout)
            outgoing.append(Outgoing(move.new_slot, move.revision, move.keys, patience))
    incoming = [_last_good(move, slot, report) for move, slot in returning]
    with report.within("restore"), closing(Swap(outgoing, incoming, report)) as swap:
        # Clients are held already, so a standby would gain nothing.
        swap.take_charge()
        swap.stop_old(in_a_lull=False)
        _retire_newcomers(journal, report)
        swap.start_new()
        verdicts = [_verify(server, report) for server in incoming]
        swap.admit_clients()
    restored = []
    for server, verdict in zip(incoming, verdicts, strict=True):
        outage = swap.outage(server, stopped_at) if stopped_at else None
        since = f" ({outage:.1f} s after it was stopped)" if outage else ""
        restored.append(f"{server.slot.name}: revision {server.revision.number} is restored{_SEQUELS[verdict]}{since}.")
    return " ".join(restored) or _untouched(journal)


def _verify(server: Incoming, report: Report) -> Status | None:
    """It is held to what it was verified against, not to what was expected of its successor."""
    revision = server.revision
    against = verification.baseline(revision, revision, revision.expect)
    checked, failures = verification.verify(server.target, revision, revision.expect, report, against)
    # `status` must not go on showing an earlier success. A disk that fails must not hide the outcome either.
    with suppress(OSError):
        Store(server.slot.name).put(verification.worth_keeping(checked, revision))
    if failures:
        raise Failure(f"revision {revision.number} started, but {failures}")
    return overall(checked.checks)


def _is_there(move: Move) -> bool:
    """Until a hand-written unit is back in its place, its name stands for ours."""
    return move.new_slot.can_overlap or move.took_the_name_early


def _retire_newcomers(journal: Journal, report: Report) -> None:
    for move in journal.moves:
        if move.revision and _is_there(move):
            tidying.retire(move.new_slot)
            # The old unit may be a copy that names the new slot's files. A disk that fails must not stop its start.
            with suppress(OSError):
                move.new_slot.uninstall(successor=move.old_slot)
        if move.old_slot and move.took_the_name_early:
            move.new_slot.end_override()
            tidying.set_aside(tidying.own_drop_ins(move.new_slot), move.name, report)
            _files.write(move.old_slot.public_path, os.fsdecode(move.old_slot.path.read_bytes()), 0o644)
            control.systemctl("daemon-reload")


def _remove_files(journal: Journal, old_slots: list[Slot]) -> None:
    for move in journal.moves:
        if move.revision:
            move.new_slot.uninstall(successor=move.old_slot)
    for slot in old_slots:
        naming.clear(slot)
    journal.close()


def _last_good(move: Move, slot: Slot, report: Report) -> Incoming:
    store = Store.load(move.name)
    revision = store.revision(store.history[-1])
    keys = {name: store.keys.get(name, []) for name in revision.key_names} if slot.takes_new_keys else slot.keys()
    for name in set(move.keys) - set(keys):
        report.warn(f"{move.name}: the restored revision never had --{name}, and runs without it as before.")
    newest = {name: move.keys.get(name, words) for name, words in keys.items()}
    if slot.takes_new_keys and private(revision.flags) | newest != slot.keys():
        try:
            # The store comes first, so that no rollback can find an older key there than the one in use.
            store.with_keys(newest).save()
            slot.write_keys(newest, revision, keeping_owner=True)
            if newest != keys:
                report.warn(f"{move.name}: the restored revision uses the new key; a replaced key never comes back.")
        except OSError as error:
            report.warn(f"{move.name}: the new key could not be stored ({error.strerror}); the old one may be in use.")
    return Incoming(slot, revision, slot.keys(), move.policy, report)


def _untouched(journal: Journal) -> str:
    if not any(move.was_up for move in journal.moves):
        return "Nothing was serving before, and nothing new is left running or enabled."
    if journal.from_this_boot:
        return "The running server was not touched."
    return "The host has since booted into the last good revision."


def _clear_unknown_handover(report: Report, damage: Damaged) -> str:
    """With no records to go by, each service keeps the unit that would boot."""
    live = {name: salvage.live_slot(name) for name in stores.names()}
    claimants = [slot or Slot(name, "a") for name, slot in live.items()]
    for slot in claimants:
        # Without a unit, a service is either being deployed first, or one of release 0.1.0 that was disabled.
        is_first = not (live[slot.name] or Store(slot.name).file.exists())
        for each in (slot, slot.other):
            if each.path.exists() and (is_first or (live[slot.name] and each != slot)):
                tidying.retire(each)
                each.uninstall(successor=live[slot.name])
            each.end_override()
    holds.end_all()
    moved = [slot for slot in filter(None, live.values()) if not slot.public_path.is_symlink()]
    naming.settle(moved, claimants)
    for slot in moved:
        if slot.path.exists() and slot.boot_links():
            control.systemctl("start", "--no-block", slot.public, check=False)
    tidying.keep_copies([_paths.HANDOVER], "handover", report, "could not be followed")
    _files.remove(_paths.HANDOVER)
    return f"Since {damage}, each service is left with the unit that would boot."
