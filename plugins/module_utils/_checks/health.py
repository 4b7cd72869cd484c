# SPDX-License-Identifier: GPL-3.0-or-later
"""These checks ask for sane answers to short, long, cached and parallel prompts, and to the operator's own."""

from __future__ import annotations

import math
import re
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from .._http import HttpError
from .._sglang.server import RERANK
from .background import in_background
from .expectations import Prompt
from .markup import stray_marker
from .probe import DOCUMENTS, KNOWN_ANSWER, Probe, question, temperature
from .reply import Reply
from .retry import Verdict, settle, worst

# This exceeds SGLang's usual prefill chunk of 8,192 tokens.
LONG_PROMPT_TOKENS = 10_000
PARALLEL_REQUESTS = 4
_LOOP = re.compile(r"(.{1,24}?)\1{11,}.{0,24}\Z", re.DOTALL)
_LOOP_WINDOW = 400


def degeneration(reply: Reply) -> str:
    """Name a fault that no working model shows, however weak it is, or return nothing."""
    for text in (reply.reasoning.strip(), reply.content.strip()):
        if marker := stray_marker(text):
            return marker
        tail = text[-_LOOP_WINDOW:]
        loop = _LOOP.search(tail)
        # A rule or a table may hold a run of one character, but does not go on to the token limit.
        if loop and (reply.cut or loop[0] == tail):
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
    reason = "the token limit came first" if reply.cut else "the model is too weak, or broken"
    return Verdict("inconclusive", f"the answer does not say {KNOWN_ANSWER}: {reason}", reply)


def judge_embedding(vector: Sequence[float | None]) -> Verdict:
    if not any(vector) or not all(isinstance(value, (int, float)) and math.isfinite(value) for value in vector):
        return Verdict("failed", "the embedding is empty, all zeros or not finite", vector[:4])
    return Verdict("passed", f"gave an embedding of {len(vector)} dimensions", vector[:4])


def judge_ranking(scores: Sequence[float | None]) -> Verdict:
    finite = [score for score in scores if isinstance(score, int | float) and math.isfinite(score)]
    if len(finite) != len(DOCUMENTS):
        return Verdict("failed", "the documents got no finite scores", scores)
    if finite[1] > finite[0]:
        return Verdict("passed", "ranked the document that answers the query first", scores)
    return Verdict("inconclusive", "it did not rank the document that answers the query first", scores)


def generation(probe: Probe) -> Verdict:
    # No chat template may reject so plain a question. A reward model may reject the route that we have guessed.
    may_decline = not probe.server.generates
    return settle(lambda attempt: _sample(probe, question(attempt), attempt), may_decline=may_decline)


def long_prompt(probe: Probe) -> Verdict | None:
    def twice(attempt: int) -> Verdict:
        # With a fresh beginning, the first request misses the prefix cache and the second hits it.
        opening, ending = f"Notes {attempt if probe.is_fresh else uuid.uuid4().hex[:8]}.\n", "\n" + question(attempt)
        room = min(LONG_PROMPT_TOKENS, (probe.server.room - answer_tokens(probe)) * 9 // 10)
        padding, tokens = probe.padding(opening + ending, room)
        prompt, size = opening + padding + ending, f"a prompt of about {tokens:,} tokens"
        first, second = _sample(probe, prompt, attempt), _sample(probe, prompt, attempt)
        verdict = worst([first, second])
        if verdict.status == "passed":
            return replace(verdict, message=f"answered {size} twice")
        return replace(verdict, message=f"{'after' if verdict is first else 'on repeating'} {size}, {verdict.message}")

    return None if probe.server.endpoint == RERANK else settle(twice, doubts=1)


def parallel(probe: Probe) -> Verdict:
    def together(attempt: int) -> Verdict:
        jobs = [in_background(partial(_sample, probe, question(slot), attempt)) for slot in range(PARALLEL_REQUESTS)]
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


def own_prompt(probe: Probe, prompt: Prompt) -> Verdict:
    def answer(attempt: int) -> Verdict:
        reply = probe.ask(prompt.prompt, temperature=temperature(attempt))
        content = reply.content
        if marker := stray_marker(content):
            return Verdict("failed", marker, reply)
        if prompt.contains and prompt.contains.casefold() not in content.casefold():
            missing = f"does not contain {prompt.contains!r}"
        # A reasoning parser leaves the line breaks that follow the thinking, and they would defeat ^.
        elif prompt.matches and not any(re.search(prompt.matches, text) for text in (content, content.strip())):
            missing = f"does not match {prompt.matches!r}"
        else:
            return Verdict("passed", "the answer is as expected", reply)
        if reply.cut:
            return Verdict("inconclusive", f"the answer {missing}, but the token limit cut it: raise max_tokens", reply)
        return Verdict("failed", f"the answer {missing}", reply)

    if not probe.server.generates:
        return Verdict("inconclusive", "an embedding server gives no text to compare")
    return settle(answer)


def answer_tokens(probe: Probe) -> int:
    # Some models think even when told not to.
    return probe.budget(256 if probe.reasoning_parser else 48)


def _sample(probe: Probe, prompt: str, attempt: int) -> Verdict:
    if probe.server.endpoint == RERANK:
        return judge_ranking(probe.rerank(prompt))
    if not probe.server.generates:
        return judge_embedding(probe.embed(prompt))
    reply = probe.ask(prompt, think=False, max_tokens=answer_tokens(probe), temperature=temperature(attempt))
    return judge_answer(reply)
