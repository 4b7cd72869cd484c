# SPDX-License-Identifier: GPL-3.0-or-later
"""A handover takes one group of changes from the old servers to committed new ones, or back."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial

from .._checks.background import in_background
from .._checks.outcome import Fingerprint
from .._commands import run
from .._errors import Failure, Refused
from .._plan.change import Change, Done
from .._preparation.validate import Validator
from .._report import Report
from .._service.request import Action
from .._service.store import Store
from .._systemd import control
from . import commit, holds, naming, restore, tidying, verification
from .incoming import Incoming, ServerFailure
from .journal import Journal, Move, Stage
from .outgoing import Outgoing
from .swap import Swap

_RENAMING = "systemd can move a unit's name to or from a hand-written unit only while neither runs"


class Handover:
    """Call its `steps` in order inside a `with` block. Leaving the block before the commit restores the old servers."""

    def __init__(
        self, changes: Sequence[Change], validator: Validator, report: Report, *, trial: bool = False, run_id: str = ""
    ) -> None:
        self._changes = {change.name: change for change in changes}
        self._validator, self._report = validator, report
        self._journal = Journal([Move.of(change, trial=trial, run=run_id) for change in changes])
        self._done = dict.fromkeys(self._changes, Done())
        self._fingerprints: dict[str, Future[Fingerprint | None]] = {}
        moves = self._journal.moves
        self._swap = Swap(
            [
                Outgoing(old.slot, old.live, old.keys, each.service.policy.drain_timeout)
                for each in changes
                if (old := each.old)
            ],
            [Incoming(move.new_slot, move.revision, move.keys, move.policy, report) for move in moves if move.revision],
            report,
            plain={move.name: _RENAMING for move in moves if not move.can_overlap},
        )

    @property
    def steps(self) -> list[Callable[[], None]]:
        return [self.install, self.warm, self.standby, self.drain, self.start, self.verify, self.commit]

    @property
    def committed(self) -> dict[str, Done]:
        """Once the journal has reached the commit, a recovery will finish it whatever happens here."""
        return self._done if self._journal.stage is Stage.COMMITTING else {}

    def __enter__(self) -> Handover:
        if not all(move.new_slot.can_overlap for move in self._journal.moves):
            # Such a unit takes the service's name as soon as it is installed.
            self._validator.require_acceptance()
        self._journal = self._with_dependents().reach(Stage.STANDBY)
        return self

    def install(self) -> None:
        for move in self._journal.moves:
            if old := self._changes[move.name].old:
                tidying.preserve(old, self._report, is_replaced=bool(move.revision))
                if old.slot.can_overlap:
                    naming.step_aside(old.slot, old.live)
                    control.systemctl("daemon-reload")
            if move.revision:
                holds.warn_of_gaps(move.name, move.revision, self._report)
                if not move.new_slot.can_overlap:
                    naming.drop_claims(move.new_slot)
                # Drop-ins on the new unit would apply before it is verified.
                tidying.set_aside(tidying.own_drop_ins(move.new_slot), move.name, self._report)
                move.new_slot.install(move.revision, move.keys)
                self._report.redact.add(move.new_slot.admin_env().values())

    def warm(self) -> None:
        for name, change in self._changes.items():
            old, is_wanted = change.old, "fingerprint" not in (change.service.policy.expect.get("skip") or ())
            if is_wanted and change.action is Action.RESTART and old and old.is_healthy and not old.live.behaviour:
                self._fingerprints[name] = in_background(partial(verification.fingerprint_of, old.live, old.keys))
        self._swap.warm(lambda: self._validator.require_acceptance(wait=False))

    def standby(self) -> None:
        """Nothing is stopped before every change of the run has been accepted, in other groups too."""
        self._swap.await_standbys(lambda: self._validator.require_acceptance(wait=False))
        if not self._swap.outgoing:
            self._report.enter(self._swap.label, "validate", "waiting for SGLang's verdict")
        self._validator.require_acceptance()

    def drain(self) -> None:
        wait(self._fingerprints.values())
        self._journal = self._with_dependents().reach(Stage.SWAPPING)
        self._swap.stop_old()

    def start(self) -> None:
        # A unit that is first under the service's names claims them now. Its successors get them at the commit.
        newcomers = [m for m in self._journal.moves if m.revision and not (m.old_slot and m.old_slot.can_overlap)]
        for move in newcomers:
            if move.old_slot:
                tidying.retire(move.old_slot)
                move.old_slot.end_override()
            naming.claim(move.new_slot)
        if newcomers:
            control.systemctl("daemon-reload")
        self._swap.start_new()

    def verify(self) -> None:
        for server in self._swap.incoming:
            self._verify(server, self._changes[server.slot.name])
        for server in self._swap.incoming:
            server.require_alive()

    def commit(self) -> None:
        self._journal = self._journal.reach(Stage.COMMITTING)
        self._swap.admit_clients()
        for server in self._swap.incoming:
            name, old = server.slot.name, self._changes[server.slot.name].old
            self._done[name] = replace(
                self._done[name], outage=self._swap.outage(server) if old and old.status.up else None
            )
        self._swap.close()
        self._report.enter(self._swap.label, "commit", "making it what boots")
        commit.commit(self._journal, self._report)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if self._journal.stage is Stage.COMMITTING:
            return
        self._swap.close()
        cause = self._explain(error)
        outcome = restore.restore(self._journal, self._report, stopped_at=self._swap.stopped_at)
        if isinstance(error, ServerFailure) and self._journal.stage is Stage.SWAPPING:
            _reject(self._changes[error.service], self._report.redact(cause))
        raise Failure(f"{cause}\n{outcome}") from error

    def _with_dependents(self) -> Journal:
        """Those that are bound to the service's name stop as soon as a hand-written unit takes that."""
        moves = []
        for move in self._journal.moves:
            running = control.dependents(move.new_slot.public) if move.was_up else []
            moves.append(replace(move, dependents=sorted({*move.dependents, *running})))
        return replace(self._journal, moves=moves)

    def _verify(self, server: Incoming, change: Change) -> None:
        # A rollback's target is excused what it was known for; a new revision, what its predecessor was.
        previous = server.revision if change.action is Action.ROLLBACK else change.live
        against = verification.baseline(previous, server.revision, server.policy.expect, change.replaced_keys)
        if change.name in self._fingerprints:
            against = replace(against, fingerprint=self._fingerprints[change.name].result())
        checked, failures = verification.verify(
            server.target, server.revision, server.policy.expect, self._report, against
        )
        checked = verification.as_committed(checked)
        moves = [replace(move, revision=checked) if move.name == change.name else move for move in self._journal.moves]
        self._journal = replace(self._journal, moves=moves)
        if failures:
            # A crashed scheduler takes its front end along only after a few seconds, but has logged the cause.
            server.require_alive()
            raise ServerFailure(change.name, f"{failures}\n{server.logged_cause()}")
        way = "standby" if server.gate else "plain"
        self._done[change.name] = Done(checked, None, way, self._swap.plain.get(change.name))

    def _explain(self, error: BaseException | None) -> str:
        if isinstance(error, ServerFailure) and self._journal.stage is Stage.STANDBY:
            try:
                self._validator.require_acceptance()
            except Refused as refusal:
                # The parser's own words say more than a standby's log.
                error = refusal
        if error is None or isinstance(error, Refused):
            return str(error or f"The handover of {self._swap.label} was called off.")
        subject = error.service if isinstance(error, ServerFailure) else self._swap.label
        text = str(error) if isinstance(error, Failure | OSError) else f"{type(error).__name__}: {error}"
        return f"{subject} failed in phase {self._report.phase}: {text}"


def change_in_place(change: Change, report: Report, *, trial: bool) -> Done:
    """Carry out a change that leaves the process alone."""
    if change.action is Action.UPDATE:
        commit.commit(Journal([Move.of(change, trial=trial)]).reach(Stage.COMMITTING), report)
        if (old := change.old) and old.is_apart and not old.live.open_because:
            # It was started by a unit of release 0.1.0, which closed no port.
            parts = old.slot.parts
            run(["/bin/sh", str(parts.firewall_file), parts.firewall_table, str(old.status.main_pid)], check=False)
    elif change.old and change.enables:
        naming.set_boot(change.old.slot, enabled=True)
        replace(Store.load(change.name), held_back=False).save()
        control.systemctl("daemon-reload")
    return Done(change.live)


def _reject(change: Change, cause: str) -> None:
    if change.revision and change.action is not Action.ROLLBACK:
        reason = f"it failed on {time.strftime('%Y-%m-%d %H:%M')}: {cause}"
        # A full disk must not hide the cause.
        with suppress(OSError):
            Store.load(change.name).rejecting(change.revision.attempt(change.service.policy), reason).save()
