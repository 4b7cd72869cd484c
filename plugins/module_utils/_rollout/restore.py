# SPDX-License-Identifier: GPL-3.0-or-later
"""Undoing a handover: the new servers go, and the last good revisions serve again."""

from __future__ import annotations

from contextlib import closing
from dataclasses import replace

from .._errors import Failure
from .._jobs.report import Report
from .._systemd import control
from . import commit, verification
from .drain import Outgoing
from .ledger import Ledger, Move
from .revision import Revision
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
    if ledger.stage == "committing":
        commit.commit(ledger, report)
        return "The new revision was already verified, and is now committed."
    # Nothing would watch over this process, so it leaves no server waiting at a gate.
    return restore(ledger, report, overlap=False)


def restore(ledger: Ledger, report: Report, *, overlap: bool = True, stopped_at: float | None = None) -> str:
    """Returns, in words, what serves now."""
    # After a boot the last good revisions have come back by themselves.
    touched = ledger.stage == "swapping" and ledger.from_this_boot
    returning = [move for move in ledger.moves if touched and move.was_up and not _still_up(move)]
    try:
        outcome = _swap_back(ledger, returning, report, overlap, stopped_at)
    except Exception as error:
        names = ", ".join(move.name for move in returning or ledger.moves)
        outcome = f"RESTORING THE LAST GOOD REVISION FAILED TOO, and {names} may be DOWN: {error}"
    finally:
        candidates = [move.new_slot for move in ledger.moves if move.revision]
        for slot in candidates:
            control.systemctl("stop", "--no-block", slot.unit, check=False)
            slot.uninstall()
        commit.release(ledger, idle=candidates)
        # Whatever happened above, systemd keeps trying from here on.
        for slot in filter(None, (move.old_slot for move in returning)):
            control.systemctl("start", "--no-block", slot.unit, check=False)
    ledger.close()
    return outcome


def _still_up(move: Move) -> bool:
    status = control.status(move.new_slot.other.unit)
    return status.up and status.main_pid == move.old_pid


def _swap_back(ledger: Ledger, returning: list[Move], report: Report, overlap: bool, stopped_at: float | None) -> str:
    outgoing = [
        Outgoing(move.new_slot, move.revision, _patience(move.revision, move.policy.drain_timeout))
        for move in ledger.moves
        if move.revision
    ]
    incoming = [_returning(move, report) for move in returning]
    with report.within("restore"), closing(Swap(outgoing, incoming, report)) as swap:
        try:
            swap.get_ready(lambda: None, overlap=overlap and bool(incoming))
        except Failure:
            # It ran before, so give it the host to itself.
            swap.get_ready(lambda: None, overlap=False)
        swap.stop_old()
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


def _patience(candidate: Revision, drain_timeout: int) -> int:
    answering = any(check["name"] == "same_process" and check["status"] == "passed" for check in candidate.checks)
    return drain_timeout if answering else min(_DRAIN_SECONDS, drain_timeout)


def _returning(move: Move, report: Report) -> Incoming:
    slot, store = move.new_slot.other, Store.load(move.name)
    revision = store.revision(store.history[-1])
    keys = {name: move.keys.get(name, words) for name, words in slot.keys().items()}
    if keys != slot.keys():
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
