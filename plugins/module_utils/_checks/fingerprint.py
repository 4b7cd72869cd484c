# SPDX-License-Identifier: GPL-3.0-or-later
"""A model's behaviour on fixed prompts is kept at each commit, so that garbage shows without a known answer.

Another back end or number type moves its figures a little, and may turn an answer where two tokens were nearly as
likely. Damage moves them far, and turns answers of which the model was sure.
"""

from __future__ import annotations

import math
from contextlib import suppress
from enum import Enum
from functools import partial

from .._http import HttpError
from .._sglang import server
from .background import in_background
from .outcome import Answer, Fingerprint
from .probe import DOCUMENTS, Probe, question
from .retry import Verdict

_KNOWLEDGE = {
    "What is the capital of Japan? Answer in one short sentence.": "tokyo",
    "What colour is a ripe banana? Answer in one short sentence.": "yellow",
    "Which planet do we live on? Answer in one short sentence.": "earth",
    "What is the opposite of hot? Answer in one short sentence.": "cold",
    "Which language is spoken in Germany? Answer in one short sentence.": "german",
    "What is the capital of Italy? Answer in one short sentence.": "rome",
}
_PROSE = (
    "The Earth goes around the Sun once a year, and the Moon goes around the Earth about once a month. Water freezes "
    "at zero degrees Celsius and boils at one hundred degrees. The days of the week are Monday, Tuesday, Wednesday, "
    "Thursday, Friday, Saturday and Sunday. London is the capital of the United Kingdom, and Paris is the capital of "
    "France. To make a cup of tea, boil some water, pour it over the leaves, and wait for a few minutes."
)
_ANSWER_TOKENS = 24
_KEPT_DIMENSIONS = 256
_SURE = math.log(0.8)
# A working model needs 1 to 4 nats for a token of plain prose, and one that guesses about 11.
_GIBBERISH_NATS = 7.0
_LEAST_COSINE = 0.98


class Kinship(Enum):
    # Each allows the prose to cost so many more nats a token, and such a further share.
    SAME = (0.2, 0.1)
    # It has the same shape, like a fine-tune, a quantisation or a damaged copy.
    SIBLING = (0.4, 0.3)
    OTHER = (math.inf, 0)


def take(probe: Probe) -> Fingerprint:
    endpoint = probe.server.endpoint
    if not probe.server.generates:
        vector = probe.rerank(question(0)) if endpoint == server.RERANK else probe.embed(DOCUMENTS[1])
        answers = _retrievals(probe) if endpoint == server.EMBEDDINGS else []
        return Fingerprint(endpoint, answers, vector=[round(value or 0, 6) for value in vector[:_KEPT_DIMENSIONS]])
    # Some kinds of speculation crash on a request for log-probabilities.
    is_scored, nats = not probe.server.speculation, None
    jobs = [in_background(partial(_answer, probe, *each, is_scored)) for each in _KNOWLEDGE.items()]
    with suppress(HttpError):
        nats = server.surprise(probe.client, _PROSE) if is_scored and probe.server.room > 2 * len(_PROSE) // 3 else None
    return Fingerprint(endpoint, [job.result() for job in jobs], nats)


def judge(
    before: Fingerprint, now: Fingerprint, kinship: Kinship, *, same_prompts: bool, may_be_cut: bool = False
) -> Verdict:
    kinship = kinship if before.endpoint == now.endpoint else Kinship.OTHER
    fault = _in_vector(before, now, kinship) or _in_prose(before, now, kinship)
    if not fault and kinship is not Kinship.OTHER:
        # A sibling may be more talkative.
        fault = _in_answers(before, now, may_be_cut=may_be_cut or kinship is Kinship.SIBLING)
    if not fault and kinship is Kinship.SAME and same_prompts:
        fault = _in_choices(before, now)
    if fault:
        return Verdict("failed", f"{fault}. If that is meant, add fingerprint to expect.skip", value=now.nats)
    return Verdict("passed", "it behaves no worse than the last good revision", value=now.nats)


def _answer(probe: Probe, prompt: str, known: str, is_scored: bool) -> Answer:
    scoring = {"logprobs": True} if is_scored and probe.server.endpoint == server.CHAT else {}
    reply = probe.ask(prompt, think=False, max_tokens=probe.budget(_ANSWER_TOKENS), **scoring)
    sure = [position for position, (_token, logprob) in enumerate(reply.choices) if (logprob or 0) > _SURE]
    is_pending = reply.cut and (bool(reply.reasoning) or "<think>" in reply.content)
    tokens = [token for token, _logprob in reply.choices]
    return Answer(known in str(reply).lower(), not reply.cut, tokens, sure, is_pending)


def _retrievals(probe: Probe) -> list[Answer]:
    """An embedding model answers a question by placing it nearest to the right word."""
    jobs = {text: in_background(partial(probe.embed, text)) for pair in _KNOWLEDGE.items() for text in pair}
    vectors = {text: [value or 0 for value in job.result()] for text, job in jobs.items()}

    def nearest(prompt: str) -> str:
        return max(_KNOWLEDGE.values(), key=lambda word: _cosine(vectors[prompt], vectors[word]))

    return [Answer(nearest(prompt) == known, True) for prompt, known in _KNOWLEDGE.items()]


def _cosine(first: list[float], second: list[float]) -> float:
    lengths = math.hypot(*first) * math.hypot(*second)
    return sum(one * other for one, other in zip(first, second, strict=False)) / lengths if lengths else 0


def _in_vector(before: Fingerprint, now: Fingerprint, kinship: Kinship) -> str:
    if kinship is not Kinship.SAME or not any(before.vector):
        return ""
    cosine = _cosine(before.vector, now.vector)
    return f"its output for the same text has changed, to a cosine of {cosine:.2f}" if cosine < _LEAST_COSINE else ""


def _in_prose(before: Fingerprint, now: Fingerprint, kinship: Kinship) -> str:
    if before.nats is None or now.nats is None or (kinship is not Kinship.SAME and before.nats > _GIBBERISH_NATS):
        return ""
    margin, share = kinship.value
    knew, knows = (any(answer.is_right for answer in each.answers) for each in (before, now))
    if now.nats > before.nats * (1 + share) + margin or (
        now.nats > _GIBBERISH_NATS > before.nats and knew and not knows
    ):
        return f"plain prose costs it {now.nats:.2f} nats a token, against {before.nats:.2f} at the last good revision"
    return ""


def _in_answers(before: Fingerprint, now: Fingerprint, *, may_be_cut: bool) -> str:
    pairs = [
        (old, new)
        for old, new in zip(before.answers, now.answers, strict=False)
        if not (old.is_pending or new.is_pending) and (new.has_ended or not may_be_cut)
    ]
    knew = [new.is_right for old, new in pairs if old.is_right]
    ended = [new.has_ended for old, new in pairs if old.has_ended]
    for kept, fault in ((knew, "answers {} of {} questions wrongly"), (ended, "does not end {} of {} short answers")):
        if kept.count(False) >= max(3, len(kept) / 2):
            return f"unlike the last good revision, it {fault.format(kept.count(False), len(kept))}"
    return ""


def _in_choices(before: Fingerprint, now: Fingerprint) -> str:
    turned = 0
    for old, new in zip(before.answers, now.answers, strict=False):
        pairs = enumerate(zip(old.tokens, new.tokens, strict=False))
        turned += next((position for position, (first, second) in pairs if first != second), None) in old.sure
    return f"in {turned} answers it leaves a word of which the last good revision was sure" if turned > 2 else ""
