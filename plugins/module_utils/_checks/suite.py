# SPDX-License-Identifier: GPL-3.0-or-later
"""The suite runs the checks while it watches the server's process."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

from .._http import Client, RequestFailed, TimedOut
from .._sglang.server import CHAT, is_working, start_mark
from . import capacity, features, fingerprint, health, reasoning, tools
from .background import in_background
from .baseline import Baseline
from .expectations import CHECK_NAMES, Expectations
from .outcome import Fingerprint, Outcome, excerpt
from .probe import Probe, connect
from .reply import Reply
from .retry import Verdict, insist, is_busy, persistently, settle

__all__ = ["CHECK_NAMES", "Expectations", "Suite", "failures_in", "verify"]

T = TypeVar("T")
Check = Callable[[Probe], "Verdict | None"]  # A check that does not apply to the server returns None.

_WATCH_SECONDS = 0.25
_LAST_CALL_SECONDS = 30.0
_HEALTH: dict[str, Check] = {
    "generation": health.generation,
    "api_key": health.api_key,
    "kv_pool": capacity.kv_pool,
    "long_prompt": health.long_prompt,
    "parallel": health.parallel,
    "sampling": features.sampling,
    "json_schema": features.json_schema,
    "image": features.image,
    "lora": features.lora,
    "speculation": capacity.speculation,
    "speed": capacity.speed,
}
_PARSERS: dict[str, Check] = {
    "reasoning": partial(reasoning.reasoning, stream=False),
    "reasoning_streamed": partial(reasoning.reasoning, stream=True),
    "tool_calls": partial(tools.tool_calls, stream=False),
    "tool_calls_streamed": partial(tools.tool_calls, stream=True),
    "tool_result": tools.tool_result,
    "long_arguments": tools.long_arguments,
}
_WITHOUT_CHAT: dict[str, Check] = {
    "reasoning": lambda probe: _unprovable(probe.expected.reasoning_parser),
    "tool_calls": lambda probe: _unprovable(probe.expected.tool_call_parser),
}
# The first shows cheaply whether the others are worth asking, and the second measures time.
_ALONE = ("generation", "speed")
# Many good models cannot do these, so a doubt is worth reporting only where the check has passed before.
_OPTIONAL = ("json_schema", "long_arguments")
# These get an answer only after the thinking, whose length varies from one back end to the next.
_AFTER_THINKING = (*_OPTIONAL, "image")


class _ProcessGone(Exception):
    pass


@dataclass
class Suite:
    """Two outcomes end a run and cannot be skipped: `same_process`, and `responsive`, which never shows as passed."""

    client: Client
    expectations: Expectations
    # These three are called in the caller's thread. `report` gets a line as each check ends.
    alive: Callable[[], bool]
    report: Callable[[str], None]
    is_compiling: Callable[[], bool] = lambda: False
    # This is a gateway and the server's model name there. The questions then take that way.
    through: tuple[Client, str] | None = None
    # The server has just started and its clients wait, so the checks run side by side.
    is_fresh: bool = False
    # Only with a baseline, even an empty one, is a fingerprint taken.
    baseline: Baseline | None = None
    fingerprint: Fingerprint | None = field(default=None, init=False)
    _compiled_at: float = field(default=0.0, init=False)

    def run(self) -> list[Outcome]:
        outcomes: list[Outcome] = []
        abandoned, step = threading.Event(), "first request"
        try:
            probe = self._watched(
                partial(self._patiently, lambda: insist(lambda: connect(self.client, self.expectations)))
            )
            if self.through:
                probe.client, probe.server = self.through[0], replace(probe.server, model=self.through[1])
            probe.abandoned, probe.is_fresh = abandoned, self.is_fresh
            plan = dict(self._plan(probe))
            together = {name: check for name, check in plan.items() if self.is_fresh and name not in _ALONE}
            early: dict[str, Verdict | None] = {}
            for name, check in plan.items():
                if name in together:
                    step = "checks that run side by side"
                    early, together = self._watched(partial(self._together, together, probe)), {}
                step = f"check {name}"
                verdict = early[name] if name in early else self._watched(partial(self._alone, name, check, probe))
                if outcome := self._outcome(name, verdict):
                    outcomes.append(outcome)
                    self.report(f"{name} {outcome.status}")
            step = "last request"
            if self._watched(lambda: insist(lambda: start_mark(self.client))) == probe.server.start_mark:
                outcomes.append(Outcome("same_process", "passed", "the same process serves after the checks"))
            else:
                outcomes.append(Outcome("same_process", "failed", "the server restarted during the checks"))
        except _ProcessGone:
            outcomes.append(Outcome("same_process", "failed", f"the server's process ended during the {step}"))
        except RequestFailed as error:
            if isinstance(error, TimedOut) and not self.is_fresh and is_working(self.client):
                outcomes.append(Outcome("responsive", "inconclusive", f"its queue is too long for the checks: {error}"))
            else:
                outcomes.append(Outcome("responsive", "failed", f"the server does not answer ({step}): {error}"))
        finally:
            abandoned.set()
        return outcomes

    def _plan(self, probe: Probe) -> Iterator[tuple[str, Check]]:
        if role := probe.server.partial_role:
            yield "generation", lambda _probe: Verdict("inconclusive", f"the server takes no prompts by itself: {role}")
            return
        skip = probe.expected.skip
        checks = _HEALTH | (_PARSERS if probe.server.endpoint == CHAT else _WITHOUT_CHAT)
        checks |= {"fingerprint": self._compare} if self.baseline else {}
        yield from ((name, check) for name, check in checks.items() if name not in skip)
        if "prompts" not in skip:
            for number, prompt in enumerate(probe.expected.prompts, 1):
                yield f"prompt_{number}", partial(health.own_prompt, prompt=prompt)

    def _compare(self, probe: Probe) -> Verdict | None:
        baseline = self.baseline or Baseline()

        def attempt(_number: int) -> Verdict:
            self.fingerprint = now = fingerprint.take(probe)
            before = baseline.fingerprint or now
            return fingerprint.judge(
                before, now, baseline.kinship, same_prompts=baseline.same_prompts, may_be_cut=baseline.lowers_limits
            )

        verdict = settle(attempt, faults=2)
        return verdict if baseline.fingerprint or verdict.status == "failed" else None

    def _outcome(self, name: str, verdict: Verdict | None) -> Outcome | None:
        if not verdict:
            return None
        outcome = Outcome(
            name, verdict.status, verdict.message, excerpt(str(verdict.answer)), verdict.value, verdict.by_chance
        )
        if verdict.status != "inconclusive":
            return outcome
        if self._binds(name) and not (verdict.was_turned_away or self._lacked_room(name, verdict.answer)):
            return replace(
                outcome, status="failed", message=f"it passed at the last good revision, but now {verdict.message}"
            )
        return None if name in _OPTIONAL else outcome

    def _lacked_room(self, name: str, answer: object) -> bool:
        if not (isinstance(answer, Reply) and answer.cut and self.baseline):
            return False
        return self.baseline.lowers_limits or (name in _AFTER_THINKING and bool(answer.reasoning))

    def _binds(self, name: str) -> bool:
        return bool(self.baseline and self.baseline.binds(name))

    def _check(self, name: str, check: Check, probe: Probe) -> Verdict | None:
        with persistently() if self._binds(name) else nullcontext():
            return self._patiently(partial(check, probe))

    def _alone(self, name: str, check: Check, probe: Probe) -> Verdict | None:
        try:
            return self._check(name, check, probe)
        except TimedOut as error:
            # One token tells a slow server from a wedged one, and spares the other checks their timeouts.
            self._patiently(partial(insist, partial(_last_call, probe)))
            if check is health.generation:
                # One token needs no decoding. A server that cannot finish a sentence at the second try is of no use.
                return self._check(name, check, probe)
            return Verdict(
                "inconclusive", f"{error}, though the server still answers", was_turned_away=not self.is_fresh
            )

    def _together(self, checks: dict[str, Check], probe: Probe) -> dict[str, Verdict | None]:
        """Leave out each check that may have suffered from the others, so that it runs again alone."""
        jobs = {name: in_background(partial(self._check, name, check, probe)) for name, check in checks.items()}
        verdicts = {name: job.result() for name, job in jobs.items() if not isinstance(job.exception(), TimedOut)}
        return {name: each for name, each in verdicts.items() if not (each and each.was_turned_away)}

    def _patiently(self, work: Callable[[], T]) -> T:
        """Begin again after a timeout during which a kernel was being compiled."""
        while True:
            began = time.monotonic()
            try:
                return work()
            except TimedOut:
                if self._compiled_at < began:
                    raise

    def _watched(self, work: Callable[[], T]) -> T:
        job = in_background(work)
        while True:
            done = wait([job], _WATCH_SECONDS).done
            if not self.alive():
                raise _ProcessGone
            if done:
                return job.result()
            if self.is_compiling():
                self._compiled_at = time.monotonic()
                self.report("waiting for a kernel that is being compiled")


def verify(
    client: Client,
    expectations: Expectations,
    *,
    alive: Callable[[], bool],
    report: Callable[[str], None],
    through: tuple[Client, str] | None = None,
) -> list[Outcome]:
    """Check a server of which nothing is known."""
    return Suite(client, expectations, alive, report, through=through).run()


def failures_in(outcomes: list[Outcome]) -> list[str]:
    return [f"{outcome.name}: {outcome.message}" for outcome in outcomes if outcome.status == "failed"]


def _unprovable(parser: str | None) -> Verdict | None:
    message = f"the server takes no chat requests, so the parser {parser} is never used"
    return None if parser in (None, "auto") else Verdict("inconclusive", message)


def _last_call(probe: Probe) -> None:
    try:
        probe.ping(timeout=min(probe.client.timeout, _LAST_CALL_SECONDS))
    except RequestFailed as error:
        if not is_busy(error):
            raise
