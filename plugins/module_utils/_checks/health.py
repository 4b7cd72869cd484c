# SPDX-License-Identifier: GPL-3.0-or-later
"""Does the server compute sane output: for a short prompt, a long one, a cached one and several at once?"""

from __future__ import annotations

import math
import re
import uuid
from dataclasses import replace
from functools import partial

from .._http import HttpError
from .._sglang.server import EMBEDDINGS
from .background import Background
from .probe import KNOWN_ANSWER, Probe, question, temperature
from .reply import Reply
from .retry import Verdict, settle, worst

# Beyond SGLang's usual prefill chunk of 8,192 tokens.
LONG_PROMPT_TOKENS = 10_000
PARALLEL_REQUESTS = 4
_LOOP = re.compile(r"(.{1,24}?)\1{11,}.{0,24}\Z", re.DOTALL)
_LOOP_WINDOW = 400


def degeneration(reply: Reply) -> str:
    """What is wrong with an answer that no working model gives, however weak; or nothing."""
    for text in (reply.reasoning.strip(), reply.content.strip()):
        loop = _LOOP.search(text[-_LOOP_WINDOW:])
        # A rule or a table may hold a run of one character, but does not go on to the token limit.
        if loop and (reply.cut or len(loop[0]) == len(text[-_LOOP_WINDOW:])):
            return f"the answer repeats {loop[1]!r} over and over"
        if text.count("\ufffd") > max(4, len(text) // 4):
            return "the answer is mostly invalid characters"
    too_short_to_tell = reply.cut and reply.tokens < 16
    return "" if str(reply) or too_short_to_tell else "the answer is empty"


def judge_answer(reply: Reply) -> Verdict:
    if fault := degeneration(reply):
        return Verdict("failed", fault, reply)
    if KNOWN_ANSWER.lower() in str(reply).lower():
        return Verdict("passed", "answered a known question", reply)
    reason = "the token limit came first" if reply.cut else "the model may be too weak"
    return Verdict("inconclusive", f"the answer is sane but does not say {KNOWN_ANSWER}: {reason}", reply)


def judge_embedding(vector: list[float | None]) -> Verdict:
    if not any(vector) or not all(isinstance(value, (int, float)) and math.isfinite(value) for value in vector):
        return Verdict("failed", "the embedding is empty, all zeros or not finite", vector[:4])
    return Verdict("passed", f"gave an embedding of {len(vector)} dimensions", vector[:4])


def generation(probe: Probe) -> Verdict:
    # No chat template may reject so plain a question. A reranker or classifier does reject an embedding request.
    may_decline = probe.server.endpoint == EMBEDDINGS
    return settle(lambda attempt: _sample(probe, question(attempt), attempt), may_decline=may_decline)


def long_prompt(probe: Probe) -> Verdict:
    def twice(attempt: int) -> Verdict:
        # A fresh beginning, so that the first request misses the prefix cache and the second hits it.
        opening, ending = f"Notes {uuid.uuid4().hex[:8]}.\n", "\n" + question(attempt)
        room = min(LONG_PROMPT_TOKENS, (probe.server.room - _answer_tokens(probe)) * 9 // 10)
        padding, tokens = probe.padding(opening + ending, room)
        prompt, size = opening + padding + ending, f"a prompt of about {tokens:,} tokens"
        first, second = _sample(probe, prompt, attempt), _sample(probe, prompt, attempt)
        verdict = worst([first, second])
        if verdict.status == "passed":
            return replace(verdict, message=f"answered {size} twice")
        return replace(verdict, message=f"{'after' if verdict is first else 'on repeating'} {size}, {verdict.message}")

    return settle(twice, doubts=1)


def parallel(probe: Probe) -> Verdict:
    def together(attempt: int) -> Verdict:
        jobs = [Background(partial(_sample, probe, question(slot), attempt)) for slot in range(PARALLEL_REQUESTS)]
        verdict = worst([job.result() for job in jobs])
        if verdict.status == "passed":
            return replace(verdict, message=f"answered {PARALLEL_REQUESTS} requests at once")
        return replace(verdict, message=f"with {PARALLEL_REQUESTS} requests at once, {verdict.message}")

    # Any one of the answers spoils a round, so it takes more rounds to rule out chance.
    return settle(together, faults=8, doubts=1)


def api_key(probe: Probe) -> Verdict | None:
    def keyless(_attempt: int) -> Verdict:
        try:
            replace(probe, client=probe.client.without_key()).ping()
        except HttpError as error:
            if error.status not in (401, 403):
                raise
            return Verdict("passed", f"a request without the key got {error.status}")
        return Verdict("failed", "a request without the key was served")

    return settle(keyless) if probe.client.has_key else None


def _answer_tokens(probe: Probe) -> int:
    # Some models think even when told not to.
    return probe.budget(256 if probe.reasoning_parser else 48)


def _sample(probe: Probe, prompt: str, attempt: int) -> Verdict:
    if probe.server.endpoint == EMBEDDINGS:
        data = probe.post(EMBEDDINGS, probe.body(prompt)).get("data") or [{}]
        return judge_embedding(data[0].get("embedding") or [])
    return judge_answer(
        probe.ask(prompt, think=False, max_tokens=_answer_tokens(probe), temperature=temperature(attempt))
    )
