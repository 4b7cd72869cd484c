# SPDX-License-Identifier: GPL-3.0-or-later
"""One group of changes, from the old servers to committed new ones, or back."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from .._errors import Failure, Refused
from .._jobs.report import Report
from .._systemd import control
from . import commit, restore, saved, tidying, verification
from .compare import Change
from .drain import Outgoing
from .ledger import Ledger, Move
from .original_slot import ORIGINAL
from .preparation import Preparation
from .start import Incoming, ServerFailure
from .store import REVISIONS_KEPT, Store
from .swap import Swap

_RENAMING = "systemd can move a unit's name to or from a hand-written unit only while neither runs"


def hand_over(changes: Sequence[Change], preparations: Sequence[Preparation], report: Report) -> None:
    """Nothing is stopped before all of `preparations`, those of other groups too, have been accepted."""
    ledger = Ledger([_move(change) for change in changes])
    outgoing = [
        Outgoing(each.old.slot, each.old.live, each.service.policy.drain_timeout) for each in changes if each.old
    ]
    incoming = [
        Incoming(move.new_slot, move.revision, move.keys, move.policy, report) for move in ledger.moves if move.revision
    ]
    swap = Swap(outgoing, incoming, report)
    # A hand-written unit takes its name back as soon as it is installed.
    for preparation in preparations if any(move.new == ORIGINAL for move in ledger.moves) else ():
        preparation.require_acceptance()
    ledger.reach("standby")
    try:
        with closing(swap):
            _install(changes, ledger, report)
            swap.plain |= {move.name: _RENAMING for move in ledger.moves if ORIGINAL in (move.old, move.new)}
            _get_ready(swap, preparations, report)
            ledger.reach("swapping")
            swap.stop_old()
            _claim_names(ledger)
            swap.start_new()
            _verify(changes, swap, report)
        ledger.reach("committing")
    except Exception as error:
        cause = _explain(error, swap.label, report.phase)
        blamed = error.service if isinstance(error, ServerFailure) and ledger.stage == "swapping" else None
        outcome = restore.restore(ledger, report, stopped_at=swap.stopped_at)
        _reject(changes, blamed, report.redact(cause))
        raise Failure(f"{cause}\n{outcome}") from error
    report.enter(swap.label, "commit", "making it what boots")
    commit.commit(ledger, report)


def _move(change: Change) -> Move:
    history, policy, going_back = change.store.history, change.service.policy, change.action == "rollback"
    if going_back:
        history = history[:-1]
    elif change.revision and change.revision.number not in history:
        lasting = history[:-1] if change.live and change.live.trial else history
        history = [*lasting, change.revision.number][-(REVISIONS_KEPT + change.revision.trial) :]
    if change.revision:
        change.revision.key_names = sorted(change.keys)
    return Move(
        name=change.name,
        action=change.action,
        old=change.old.slot.letter if change.old else None,
        new=ORIGINAL
        if change.revision and change.revision.original
        else change.old.slot.other.letter
        if change.old
        else "a",
        adopted=change.store.adopted,
        was_up=bool(change.old and change.old.status.up),
        old_pid=change.old.status.main_pid if change.old else 0,
        revision=change.revision,
        keys=change.keys,
        history=history,
        abandons=change.live.identity if change.live and going_back and not change.live.trial else None,
        policy=replace(policy, expect=change.revision.expect) if going_back and change.revision else policy,
    )


def _install(changes: Sequence[Change], ledger: Ledger, report: Report) -> None:
    for change, move in zip(changes, ledger.moves, strict=True):
        if change.old and change.old.observed:
            # From here on a recovery must be able to tell what ran.
            change.store.keys.update(change.old.keys)
            change.old.slot.write_keys(replace(change.old.live, user="root"), change.old.keys)
            change.store.put(change.old.live)
            change.store.save()
        if not move.revision:
            continue
        if change.old:
            slot = change.old.slot
            edited = (
                [slot.path]
                if change.old.observed
                else [path for path in change.old.hand_edits() if path in slot.files()]
            )
            saved.keep_copies(filter(Path.exists, edited), change.name, report)
        # Those that would reach the new unit before it is verified.
        reaching = [path for path in move.new_slot.drop_ins() if path.parent.name == f"{move.new_slot.unit}.d"]
        saved.set_aside(reaching, change.name, report)
        move.new_slot.install(move.revision, move.keys)


def _claim_names(ledger: Ledger) -> None:
    newcomers = [move for move in ledger.moves if move.revision and move.old in (None, ORIGINAL)]
    for move in newcomers:
        if move.old_slot:
            tidying.retire([move.old_slot])
            move.old_slot.end_override()
        move.new_slot.claim_names()
    if newcomers:
        control.systemctl("daemon-reload")


def _get_ready(swap: Swap, preparations: Sequence[Preparation], report: Report) -> None:
    def require_acceptance(*, wait: bool) -> None:
        for preparation in preparations:
            preparation.require_acceptance(wait=wait)

    try:
        swap.get_ready(lambda: require_acceptance(wait=False))
    except ServerFailure:
        # The parser's own words say more than a log.
        require_acceptance(wait=True)
        raise
    if not swap.outgoing:
        report.enter(swap.label, "validate", "waiting for SGLang's verdict")
    require_acceptance(wait=True)


def _verify(changes: Sequence[Change], swap: Swap, report: Report) -> None:
    for server in swap.incoming:
        change = next(change for change in changes if change.name == server.slot.name)
        report.enter(change.name, "verify", f"checking revision {server.revision.number}")
        # A rollback's target is excused what it was known for; a new revision, what its predecessor was.
        previous = server.revision if change.action == "rollback" else change.live
        failures = verification.verify(server.client, server.revision, previous, server.policy, server.alive, report)
        if failures:
            # A crashed scheduler takes its front end along only after a few seconds, but has logged the cause.
            server.require_alive()
            raise ServerFailure(change.name, f"{failures}\n{server.logged_cause()}")
        change.findings = {
            "outage": swap.outage(server) if change.old and change.old.status.up else None,
            "handover": "standby" if server.gate else "plain",
            "plain_because": swap.plain.get(change.name),
        }
    for server in swap.incoming:
        server.require_alive()


def _explain(error: Exception, label: str, phase: str) -> str:
    if isinstance(error, Refused):
        return str(error)
    text = str(error) if isinstance(error, (Failure, OSError)) else f"{type(error).__name__}: {error}"
    return f"{error.service if isinstance(error, ServerFailure) else label} failed in phase {phase}: {text}"


def _reject(changes: Sequence[Change], blamed: str | None, cause: str) -> None:
    for change in changes:
        if change.name == blamed and change.revision and change.action != "rollback":
            store = Store.load(change.name)
            reason = f"it failed on {time.strftime('%Y-%m-%d %H:%M')}: {cause}"
            store.reject(change.revision.attempt(change.service.policy), reason)
            # A full disk must not hide the cause.
            with suppress(OSError):
                store.save()
