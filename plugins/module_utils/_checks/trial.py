# SPDX-License-Identifier: GPL-3.0-or-later
"""A parser is tried on a live server that does not use it: the server writes the text, and then parses it as told."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from .._errors import Failure
from .._http import Client
from .._sglang import server
from . import reasoning, tools
from .expectations import Expectations
from .markup import as_client_sees, thinking_fields
from .probe import Probe, connect
from .reply import Call, Reply, api_shape


class _CannotTell(Exception):
    """Unlike a failed request, this is not held against the parser."""


class _Trial(Probe):
    def ask(self, prompt: str | list[dict[str, Any]], *, think: bool | None = None, **fields: Any) -> Reply:
        try:
            with api_shape():
                return self._parse(self.body(prompt, **thinking_fields(self.reasoning_parser, True), **fields))
        except Failure as failure:
            raise _CannotTell from failure

    def _parse(self, body: dict[str, Any]) -> Reply:
        body.pop("stream", None)
        text, finish = server.raw_answer(self.client, body)
        reply = Reply(content=text, finish=finish, tokens=len(text) // 4)
        if parser := self.expected.reasoning_parser:
            # Where the template opens the thinking, a chat request tells the parser so.
            opening = "<think>" if "</think>" in text and "<think>" not in text else ""
            reply.reasoning, reply.content = server.separated(self.client, opening + text, parser)
        if (parser := self.expected.tool_call_parser) and "tools" in body:
            reply.content, calls = server.parsed_calls(self.client, reply.content, parser, body["tools"])
            reply.calls = [Call(name, arguments, f"call{number}") for number, (name, arguments) in enumerate(calls)]
            reply.finish = "tool_calls" if calls and not reply.cut else reply.finish
        return as_client_sees(reply, self.expected.reasoning_parser)


def objections(client: Client, expected: Expectations) -> dict[str, str]:
    """Say by check why the expected parsers do not fit the server's model. Where that cannot be told, say nothing."""
    try:
        probe = connect(client, expected)
        parsers: dict[str, Any] = {
            "reasoning_parser": expected.reasoning_parser,
            "tool_call_parser": expected.tool_call_parser,
        }
        trial = _Trial(client, replace(probe.server, **parsers), expected)
        if trial.server.endpoint != server.CHAT:
            return {}
        checks = {"reasoning": reasoning.reasoning, "tool_calls": tools.tool_calls}
        verdicts = {name: check(trial, False) for name, check in checks.items() if name not in expected.skip}
    except (Failure, _CannotTell):
        return {}
    return {name: each.message for name, each in verdicts.items() if each and each.status == "failed"}
