# SPDX-License-Identifier: GPL-3.0-or-later
"""Undoing a handover: the new servers go, and the last good revisions serve again."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace

from .._engine import gate_flag
from .._errors import Failure
from .._host import processes
from .._jobs.report import Report
from .._systemd import control
from . import commit, saved, tidying, verification
from .deployment import is_serving
from .drain import Outgoing
from .ledger import Ledger, Move
from .original_slot import ORIGINAL
from .revision import Revision
from .slots import Slot
from .start import Incoming
from .store import Store
from .swap import Swap

# A server that has stopped answering will never finish its requests.
_DRAIN_SECONDS = 10


def recover(report: Report) -> str | None:
    """Settle a handover whose process is gone. Returns what became of it, if there was one."""
    ledger = Ledger.load()
    if not ledger:
        return None
    for move in ledger.moves:
        store = Store.load(move.name)
        report.redact.add([*store.secrets(store.live()), *replace(store, keys=move.keys).secrets(move.revision)])
    # A hand-written unit gets its name back before it starts, so it is what a boot has brought up.
    booted = not ledger.from_this_boot and any(
        move.new == ORIGINAL and move.new_slot.present() for move in ledger.moves
    )
    if ledger.stage == "committing" or booted:
        commit.commit(ledger, report)
        return "The revision that it was bringing up had been verified, and is now committed."
    # Nothing would watch over this process, so it leaves no server waiting at a gate.
    return restore(ledger, report, overlap=False)


def restore(ledger: Ledger, report: Report, *, overlap: bool = True, stopped_at: float | None = None) -> str:
    """Returns, in words, what serves now."""
    # After a boot the last good revisions have come back by themselves.
    touched = ledger.stage == "swapping" and ledger.from_this_boot
    returning = [move for move in ledger.moves if touched and move.was_up and not _still_up(move)]
    waiting: list[str] = []
    try:
        outcome = _swap_back(ledger, returning, report, overlap, stopped_at)
    except Exception as error:
        waiting = [move.name for move in returning if _may_be_at_its_gate(move)]
        names = ", ".join(move.name for move in returning or ledger.moves)
        outcome = f"RESTORING THE LAST GOOD REVISION FAILED TOO, and {names} may be DOWN: {error}"
    finally:
        for move in (move for move in ledger.moves if move.revision):
            tidying.retire([move.new_slot])
            move.new_slot.uninstall()
        _take_names_back(ledger, report)
        tidying.release(ledger)
        # Whatever happened above, systemd keeps trying from here on. A hand-written unit might kill by name.
        for move in returning:
            if move.old_slot and move.old != ORIGINAL:
                control.systemctl(
                    "restart" if move.name in waiting else "start", "--no-block", move.old_slot.unit, check=False
                )
    ledger.close()
    return outcome


def _may_be_at_its_gate(move: Move) -> bool:
    status = move.old_slot and control.status(move.old_slot.unit)
    return bool(status and gate_flag.split(processes.command_line(status.main_pid))[1] and not is_serving(status))


def _still_up(move: Move) -> bool:
    status = move.old_slot and control.status(move.old_slot.unit)
    return bool(status and status.up and status.main_pid == move.old_pid)


def _swap_back(ledger: Ledger, returning: list[Move], report: Report, overlap: bool, stopped_at: float | None) -> str:
    for move in ledger.moves:
        move.new_slot.drop_claims()
    overlap = overlap and not any(ORIGINAL in (move.old, move.new) for move in ledger.moves)
    outgoing = [
        Outgoing(move.new_slot, move.revision, _patience(move.revision, move.policy.drain_timeout))
        for move in ledger.moves
        if move.revision and move.new_slot.present()
    ]
    incoming = [_returning(move, move.old_slot, report) for move in returning if move.old_slot]
    with report.within("restore"), closing(Swap(outgoing, incoming, report)) as swap:
        try:
            swap.get_ready(lambda: None, overlap=overlap and bool(incoming))
        except Failure:
            # It ran before, so give it the host to itself.
            swap.get_ready(lambda: None, overlap=False)
        swap.stop_old()
        _take_names_back(ledger, report)
        swap.start_new()
        restored = []
        for server in incoming:
            report.enter(server.slot.name, "verify", f"checking revision {server.revision.number}")
            revision = server.revision
            # Held to what it was verified against, not to what was expected of its successor.
            policy = replace(server.policy, expect=revision.expect)
            if failures := verification.verify(server.client, revision, revision, policy, server.alive, report):
                raise Failure(f"revision {revision.number} started, but {failures}")
            outage = swap.outage(server, stopped_at) if stopped_at else None
            since = f" ({outage:.1f} s after it was stopped)" if outage else ""
            restored.append(f"{server.slot.name}: revision {revision.number} is restored and verified{since}.")
    return " ".join(restored) or _untouched(ledger)


def _take_names_back(ledger: Ledger, report: Report) -> None:
    """From a hand-written unit that a rollback has tried in vain."""
    for move in ledger.moves:
        if move.new == ORIGINAL and move.old_slot and move.new_slot.present():
            tidying.retire([move.new_slot])
            move.new_slot.end_override()
            move.old_slot.become_the_service(at_boot=True)
            saved.set_aside(move.new_slot.drop_ins(), move.name, report)
            control.systemctl("daemon-reload")


def _patience(candidate: Revision, drain_timeout: int) -> int:
    return drain_timeout if verification.ran_to_the_end(candidate) else min(_DRAIN_SECONDS, drain_timeout)


def _returning(move: Move, slot: Slot, report: Report) -> Incoming:
    store = Store.load(move.name)
    revision = store.revision(store.history[-1])
    keys = {name: move.keys.get(name, words) for name, words in slot.keys().items()}
    for name in move.keys.keys() - keys.keys():
        report.warn(f"{move.name}: the restored revision never had --{name}, and runs without it as before.")
    if keys != slot.keys() and not revision.original:
        try:
            slot.write_keys(revision, keys)
            replace(store, keys={**store.keys, **keys}).save()
            report.warn(f"{move.name}: the restored revision uses the new key; a replaced key never comes back.")
        except OSError as error:
            report.warn(
                f"{move.name}: the new key could not be stored ({error.strerror}), so the old one may be in use."
            )
    return Incoming(slot, revision, slot.keys(), move.policy, report)


def _untouched(ledger: Ledger) -> str:
    if not any(move.was_up for move in ledger.moves):
        return "Nothing was serving before, and nothing new is left running or enabled."
    if ledger.from_this_boot:
        return "The running server was not touched."
    return "The host has since booted into the last good revision."
