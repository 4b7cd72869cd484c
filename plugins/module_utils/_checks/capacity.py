# SPDX-License-Identifier: GPL-3.0-or-later
"""These checks measure a server's KV pool, speculation and speed."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .._sglang.cures import KV_CURE, pool_is_starved
from .._sglang.server import generation
from .probe import Probe, essay
from .retry import Verdict, settle

_SPEED_TOKENS = 64
_FEWEST_TOKENS = 8
_USEFUL_ACCEPT_LENGTH = 1.1


def kv_pool(probe: Probe) -> Verdict | None:
    server, floor = probe.server, probe.expected.min_kv_tokens
    if not server.generates and not floor:
        return None
    pool, context = server.kv_tokens, server.context
    if not pool or not context:
        return Verdict("inconclusive", "the server does not report its KV pool and context length")
    size = f"the KV pool holds {pool:,} tokens for a context of {context:,}"
    if floor and pool < floor:
        return Verdict("failed", f"{size}, below min_kv_tokens {floor:,}: {KV_CURE}", value=pool)
    if floor or pool >= context:
        return Verdict("passed", size, value=pool)
    if pool_is_starved(pool, context) and not server.kv_capped:
        return Verdict("failed", f"{size}: {KV_CURE}; or accept it with min_kv_tokens", value=pool)
    return Verdict("inconclusive", f"{size}, so longer requests are refused", value=pool)


def judge_speculation(meta: dict[str, Any], algorithm: str, floor: float | None) -> Verdict:
    tokens, steps = meta.get("completion_tokens") or 0, meta.get("spec_verify_ct")
    if tokens < _FEWEST_TOKENS:
        return Verdict("inconclusive", "the answer was too short to show speculation")
    if not steps:
        return Verdict("failed", f"{algorithm} speculation is configured, but no draft was verified")
    length = round(meta.get("spec_accept_length") or tokens / steps, 2)
    active = f"{algorithm} speculation is active, with an accept length of {length:g}"
    if floor and length < floor:
        return Verdict("failed", f"{active}, below min_accept_length {floor:g}", value=length)
    if not floor and length < _USEFUL_ACCEPT_LENGTH:
        return Verdict("inconclusive", f"{active}: the draft gains nothing on this prompt", value=length)
    return Verdict("passed", active, value=length)


def speculation(probe: Probe) -> Verdict | None:
    algorithm, floor = probe.server.speculation, probe.expected.min_accept_length
    if not algorithm:
        if floor and not probe.server.described:
            return Verdict("inconclusive", "the server does not say whether it speculates")
        return Verdict("failed", "min_accept_length is set, but the server does not speculate") if floor else None

    def generate(attempt: int) -> Verdict:
        response = probe.post(*generation(essay(attempt) + "\n\n", probe.budget(128)))
        verdict = judge_speculation(response.get("meta_info") or {}, algorithm, floor)
        return replace(verdict, answer=response.get("text", ""))

    return settle(generate)


def speed(probe: Probe) -> Verdict | None:
    expected = probe.expected
    floor, ratio, last = expected.min_tokens_per_second, expected.min_speed_ratio, expected.last_tokens_per_second

    def measure(attempt: int) -> Verdict:
        reply, began, ended = probe.timed(essay(attempt), probe.budget(_SPEED_TOKENS))
        tokens, seconds = reply.tokens, ended - began
        if tokens < _FEWEST_TOKENS or not seconds:
            return Verdict("inconclusive", "the answer was too short to time")
        rate = round((tokens - 1) / seconds, 1)
        measured = f"one request decodes {rate:g} tokens/s"
        if floor and rate < floor:
            return Verdict("failed", f"{measured}, below min_tokens_per_second {floor:g}", value=rate)
        if last:
            measured += f", against {last:g} at the last good revision"
            if ratio and rate < ratio * last:
                return Verdict("failed", f"{measured}: below min_speed_ratio {ratio:g}", value=rate)
        return Verdict("passed", measured, value=rate)

    return settle(measure) if probe.server.generates else None
