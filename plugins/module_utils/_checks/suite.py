# SPDX-License-Identifier: GPL-3.0-or-later
"""The suite runs the checks while it watches the server's process."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from typing import TypeVar

from .._http import Client, RequestFailed, TimedOut
from .._sglang.server import CHAT, start_mark
from .._sglang.subjects import is_untouched
from . import capacity, health, reasoning, tools
from .background import in_background
from .expectations import CHECK_NAMES, Expectations
from .outcome import Outcome, excerpt
from .probe import Probe, connect
from .retry import Verdict, insist, is_busy

__all__ = ["CHECK_NAMES", "Expectations", "failures_in", "verify"]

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
    "speculation": capacity.speculation,
    "speed": capacity.speed,
}
_PARSERS: dict[str, Check] = {
    "reasoning": partial(reasoning.reasoning, stream=False),
    "reasoning_streamed": partial(reasoning.reasoning, stream=True),
    "tool_calls": partial(tools.tool_calls, stream=False),
    "tool_calls_streamed": partial(tools.tool_calls, stream=True),
    "tool_result": tools.tool_result,
}
# The first shows cheaply whether the others are worth asking, and the second measures time.
_ALONE = ("generation", "speed")
_WITHOUT_CHAT: dict[str, Check] = {
    "reasoning": lambda probe: _unprovable(probe.expected.reasoning_parser),
    "tool_calls": lambda probe: _unprovable(probe.expected.tool_call_parser),
}


class _ProcessGone(Exception):
    pass


def verify(
    client: Client,
    expectations: Expectations,
    *,
    alive: Callable[[], bool],
    report: Callable[[str], None],
    through: tuple[Client, str] | None = None,
    side_by_side: bool = False,
) -> list[Outcome]:
    """Check a server. `report` gets a line as each check ends; both callbacks run in the caller's thread.

    Two outcomes end the run and cannot be skipped: `same_process`, and `responsive`, which appears only as a failure.
    `through` is a gateway and the server's model name there; the questions then take that way.
    """
    outcomes: list[Outcome] = []
    abandoned = threading.Event()
    step = "first request"

    def watched(work: Callable[[], T]) -> T:
        job = in_background(work)
        while True:
            done = wait([job], _WATCH_SECONDS).done
            if not alive():
                raise _ProcessGone
            if done:
                return job.result()

    try:
        probe = watched(lambda: insist(lambda: connect(client, expectations)))
        if through:
            probe.client, probe.server = through[0], replace(probe.server, model=through[1])
        probe.abandoned = abandoned
        plan = dict(_plan(probe))
        together = {name: check for name, check in plan.items() if side_by_side and name not in _ALONE}
        early: dict[str, Verdict | None] = {}
        for name, check in plan.items():
            if name in together:
                step = "checks that run side by side"
                early, together = watched(partial(_run_together, together, probe)), {}
            step = f"check {name}"
            if verdict := early[name] if name in early else watched(partial(_run, check, probe)):
                answer = excerpt(str(verdict.answer))
                outcomes.append(Outcome(name, verdict.status, verdict.message, answer, verdict.value))
                report(f"{name} {verdict.status}")
        step = "last request"
        if watched(lambda: insist(lambda: start_mark(client))) == probe.server.start_mark:
            outcomes.append(Outcome("same_process", "passed", "the same process serves after the checks"))
        else:
            outcomes.append(Outcome("same_process", "failed", "the server restarted during the checks"))
    except _ProcessGone:
        outcomes.append(Outcome("same_process", "failed", f"the server's process ended during the {step}"))
    except RequestFailed as error:
        outcomes.append(Outcome("responsive", "failed", f"the server does not answer ({step}): {error}"))
    finally:
        abandoned.set()
    return outcomes


def failures_in(outcomes: list[Outcome]) -> list[str]:
    return [f"{outcome.name}: {outcome.message}" for outcome in outcomes if outcome.status == "failed"]


def _plan(probe: Probe) -> Iterator[tuple[str, Check]]:
    if role := probe.server.partial_role:
        yield "generation", lambda _probe: Verdict("inconclusive", f"the server takes no prompts by itself: {role}")
        return
    skip = probe.expected.skip
    checks = _HEALTH | (_PARSERS if probe.server.endpoint == CHAT else _WITHOUT_CHAT)
    yield from ((name, check) for name, check in checks.items() if name not in skip)
    if "prompts" not in skip:
        for number, prompt in enumerate(probe.expected.prompts, 1):
            yield f"prompt_{number}", partial(health.own_prompt, prompt=prompt)


def _unprovable(parser: str | None) -> Verdict | None:
    message = f"the server takes no chat requests, so the parser {parser} is never used"
    return None if parser in (None, "auto") else Verdict("inconclusive", message)


def _run(check: Check, probe: Probe) -> Verdict | None:
    try:
        return check(probe)
    except TimedOut as error:
        # One token tells a slow server from a wedged one, and spares the other checks their timeouts.
        insist(partial(_last_call, probe))
        if check is health.generation:
            # One token needs no decoding. A server that cannot finish a sentence at the second try is of no use.
            return check(probe)
        return Verdict("inconclusive", f"{error}, though the server still answers")


def _run_together(checks: dict[str, Check], probe: Probe) -> dict[str, Verdict | None]:
    """Leave out each check that may have suffered from the others, so that it runs again alone."""
    jobs = {name: in_background(partial(check, probe)) for name, check in checks.items()}
    verdicts = {name: job.result() for name, job in jobs.items() if not isinstance(job.exception(), TimedOut)}
    return {name: each for name, each in verdicts.items() if not (each and each.was_turned_away)}


def _last_call(probe: Probe) -> None:
    try:
        probe.ping(timeout=min(probe.client.timeout, _LAST_CALL_SECONDS))
    except RequestFailed as error:
        if not is_busy(error):
            raise


def blocking(outcomes: list[Outcome], previous: list[Outcome], touched: set[str]) -> list[Outcome]:
    """Return the failures, less those that the old revision had too, in settings that this change leaves alone."""
    known = set() if "model" in touched else {outcome.name for outcome in previous if outcome.status == "failed"}
    return [
        outcome
        for outcome in outcomes
        if outcome.status == "failed" and not (outcome.name in known and is_untouched(outcome.name, touched))
    ]
