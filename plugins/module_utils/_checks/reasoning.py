# SPDX-License-Identifier: GPL-3.0-or-later
"""This check asks whether the thinking is separated from the answer."""

from __future__ import annotations

from dataclasses import replace

from .._sglang.server import Server
from .markup import THINKING, stray_marker
from .probe import Probe, question, temperature
from .reply import Reply
from .retry import Verdict, settle


def judge_reasoning(reply: Reply, server: Server) -> Verdict:
    for field, text in (("content", reply.content), ("reasoning_content", reply.reasoning)):
        if leak := THINKING.search(text):
            return Verdict("failed", f"{leak[0]} leaks into {field}: {blame(server, 'reasoning')}", reply)
    if marker := stray_marker(reply.content):
        return Verdict("failed", marker, reply)
    if reply.reasoning.strip() and reply.content.strip():
        return Verdict("passed", "the reasoning is separated from the answer", reply)
    if reply.cut:
        return Verdict("inconclusive", "the token limit came before the answer: raise max_tokens", reply)
    if reply.reasoning.strip():
        message = (
            "the whole answer is in reasoning_content and content is empty: the model does not think, "
            "or not in this parser's markup; for a model that does not think, set reasoning_parser: none"
        )
        return Verdict("failed", message, reply)
    if reply.content.strip():
        return Verdict("inconclusive", "the model answered without thinking, so the parser had nothing to do", reply)
    return Verdict("failed", "the answer is empty", reply)


def blame(server: Server, kind: str) -> str:
    parser = server.reasoning_parser if kind == "reasoning" else server.tool_call_parser
    if not server.described:
        return f"the {kind} parser is missing or wrong; behind a gateway, set it on the workers too"
    return f"the {kind} parser {parser} does not fit this model" if parser else f"the server has no {kind} parser"


def fail_if_missing(verdict: Verdict, server: Server, expected: str, configured: str | None) -> Verdict:
    """Turn a doubt into a failure if the server itself says that it lacks the expected parser."""
    if verdict.status == "inconclusive" and server.described and not configured and expected != "auto":
        return replace(verdict, status="failed", message=f"the server has no such parser, and {expected} is expected")
    return verdict


def reasoning(probe: Probe, stream: bool) -> Verdict | None:
    def think(attempt: int) -> Verdict:
        reply = probe.ask(question(attempt), think=True, stream=stream, temperature=temperature(attempt))
        return judge_reasoning(reply, probe.server)

    expected = probe.expected.reasoning_parser
    return fail_if_missing(settle(think), probe.server, expected, probe.server.reasoning_parser) if expected else None
