# SPDX-License-Identifier: GPL-3.0-or-later
"""A restore undoes a handover: the new servers go, and the last good revisions serve again."""

from __future__ import annotations

from contextlib import closing

from .._errors import Failure
from .._host import processes
from .._report import Report
from .._service.slots import Slot
from .._service.snapshot import is_serving
from .._service.store import Store
from .._sglang.command import without_gate
from .._systemd import control
from . import commit, tidying, verification
from .incoming import Incoming
from .journal import Journal, Move, Stage
from .outgoing import Outgoing
from .swap import Swap

# A server that has stopped answering will never finish its requests.
_DRAIN_SECONDS = 10
# Each move is paired with the slot of its last good revision.
Returning = list[tuple[Move, Slot]]


def recover(report: Report) -> str | None:
    """Settle a handover whose process is gone, and say what became of it."""
    journal = Journal.load()
    if not journal:
        return None
    for move in journal.moves:
        store = Store.load(move.name)
        report.redact.add([*store.secrets(store.live()), *store.with_keys(move.keys).secrets(move.revision)])
    booted_into_it = not journal.from_this_boot and any(move.new_slot.took_the_name_early() for move in journal.moves)
    if journal.stage is Stage.COMMITTING or booted_into_it:
        commit.commit(journal, report)
        return "The revision that it was bringing up had been verified, and is now committed."
    # Nothing would watch over this process, so it leaves no server waiting at a gate.
    return restore(journal, report, overlap=False)


def restore(journal: Journal, report: Report, *, overlap: bool = True, stopped_at: float | None = None) -> str:
    """Return, in words, what serves now."""
    returning: Returning = []
    # After a boot the last good revisions have come back by themselves.
    if journal.stage is Stage.SWAPPING and journal.from_this_boot:
        returning = [(move, slot) for move in journal.moves if (slot := move.old_slot) and _was_stopped(move, slot)]
    waiting: list[Slot] = []
    try:
        outcome = _swap_back(journal, returning, report, overlap, stopped_at)
    except Exception as error:
        waiting = [slot for _move, slot in returning if _may_be_at_its_gate(slot)]
        names = ", ".join([move.name for move, _slot in returning] or [move.name for move in journal.moves])
        outcome = f"RESTORING THE LAST GOOD REVISION FAILED TOO, and {names} may be DOWN: {error}"
    finally:
        for move in journal.moves:
            if move.revision:
                tidying.retire(move.new_slot)
                move.new_slot.uninstall()
        _take_names_back(journal, report)
        tidying.release(journal)
        # Whatever happened above, systemd keeps trying from here on, unless the unit would kill by name.
        for move, slot in returning:
            if (live := Store.load(move.name).live()) and not live.kills_by_name:
                control.systemctl("restart" if slot in waiting else "start", "--no-block", slot.unit, check=False)
    journal.close()
    return outcome


def _was_stopped(move: Move, slot: Slot) -> bool:
    status = control.status(slot.unit)
    return move.was_up and not (status.up and status.main_pid == move.old_pid)


def _may_be_at_its_gate(slot: Slot) -> bool:
    status = control.status(slot.unit)
    return bool(without_gate(processes.command_line(status.main_pid))[1]) and not is_serving(status)


def _swap_back(journal: Journal, returning: Returning, report: Report, overlap: bool, stopped_at: float | None) -> str:
    outgoing = []
    for move in journal.moves:
        move.new_slot.drop_claims()
        if move.revision and move.new_slot.present():
            limit = move.policy.drain_timeout
            patience = limit if move.revision.outlived_its_checks else min(_DRAIN_SECONDS, limit)
            outgoing.append(Outgoing(move.new_slot, move.revision, patience))
    incoming = [_last_good(move, slot, report) for move, slot in returning]
    overlap = overlap and bool(incoming) and all(move.can_overlap for move in journal.moves)
    with report.within("restore"), closing(Swap(outgoing, incoming, report)) as swap:
        try:
            swap.warm(lambda: None, overlap=overlap)
            swap.await_standbys(lambda: None)
        except Failure:
            # It ran before, so give it the host to itself.
            swap.warm(lambda: None, overlap=False)
        swap.stop_old()
        _take_names_back(journal, report)
        swap.start_new()
        restored = []
        for server in incoming:
            revision = server.revision
            # It is held to what it was verified against, not to what was expected of its successor.
            if failures := verification.verify(server.target, revision, revision.expect, report, revision)[1]:
                raise Failure(f"revision {revision.number} started, but {failures}")
            outage = swap.outage(server, stopped_at) if stopped_at else None
            since = f" ({outage:.1f} s after it was stopped)" if outage else ""
            restored.append(f"{server.slot.name}: revision {revision.number} is restored and verified{since}.")
    return " ".join(restored) or _untouched(journal)


def _take_names_back(journal: Journal, report: Report) -> None:
    for move in journal.moves:
        if move.old_slot and move.new_slot.took_the_name_early():
            tidying.retire(move.new_slot)
            move.new_slot.end_override()
            move.old_slot.become_the_service(at_boot=True)
            tidying.set_aside(move.new_slot.drop_ins(), move.name, report)
            control.systemctl("daemon-reload")


def _last_good(move: Move, slot: Slot, report: Report) -> Incoming:
    store = Store.load(move.name)
    revision = store.revision(store.history[-1])
    keys = {name: move.keys.get(name, words) for name, words in slot.keys().items()}
    for name in set(move.keys) - set(keys):
        report.warn(f"{move.name}: the restored revision never had --{name}, and runs without it as before.")
    if keys != slot.keys() and slot.takes_new_keys:
        try:
            # The store comes first, so that no rollback can find an older key there than the one in use.
            store.with_keys(keys).save()
            slot.write_keys(keys, revision.user)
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
