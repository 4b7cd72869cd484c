# SPDX-License-Identifier: GPL-3.0-or-later
"""Do tool calls arrive structured, streamed and not, and does a tool's result lead to an answer?"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from .._sglang.server import Server
from .markup import THINKING, TOOLS
from .probe import Probe, temperature
from .reasoning import blame, unless_missing
from .reply import Call, Reply
from .retry import Verdict, settle

# A string, a number and a call without arguments: streaming parsers have lost each of them.
_PARAMETERS: dict[str, dict[str, type]] = {"get_weather": {"city": str, "days": int}, "get_time": {}}
_DESCRIPTIONS = {"get_weather": "Weather forecast for a city, for a number of days", "get_time": "The current time"}
_TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": _DESCRIPTIONS[name],
            "parameters": {
                "type": "object",
                "properties": {key: {"type": "string" if kind is str else "integer"} for key, kind in fields.items()},
                "required": list(fields),
            },
        },
    }
    for name, fields in _PARAMETERS.items()
]
_CITIES = ("Paris", "Oslo", "Lima", "Tokyo", "Cairo", "Rome")
_SHORTEST_CALL = 8  # tokens
_UNTHINKING_TOKENS = 256
_JSON_CALL = re.compile(r"<tool_call>\s*(\{.*?)(?:</tool_call>|\Z)", re.DOTALL)


def call_fault(call: Call) -> str:
    """How a call breaks its tool's schema, or nothing."""
    if call.name not in _PARAMETERS:
        return f"there is no tool named {call.name!r}"
    arguments = _json_object(call.arguments or "{}")
    if arguments is None:
        return f"the arguments of {call.name} are not a JSON object"
    for key, kind in _PARAMETERS[call.name].items():
        if key not in arguments:
            return f"{call.name} lacks its argument {key}"
        if isinstance(arguments[key], bool) or not isinstance(arguments[key], kind):
            return f"the argument {key} of {call.name} has the wrong type"
    return ""


def judge_calls(reply: Reply, server: Server, separated: bool) -> Verdict:
    """`separated`: a reasoning parser is expected too, so its markup counts as a leak."""
    if reply.cut:
        return Verdict("inconclusive", "the token limit came before any complete answer", reply)
    if leak := _leak(reply, server, separated):
        return leak
    if not reply.calls:
        if _said(reply) or reply.tokens < _SHORTEST_CALL:
            return Verdict("inconclusive", "the model made no tool call in any known markup", reply)
        cause = blame(server, "tool-call", server.tool_call_parser)
        return Verdict("failed", f"neither a tool call nor an answer arrived: {cause}", reply)
    if fault := next(filter(None, map(call_fault, reply.calls)), ""):
        return Verdict("inconclusive", f"{fault}, which may be the model's own mistake", reply)
    if reply.finish != "tool_calls":
        return Verdict("failed", f"tool calls arrived with finish_reason {reply.finish}", reply)
    count = "one tool call" if len(reply.calls) == 1 else f"{len(reply.calls)} tool calls"
    return Verdict("passed", f"{count} arrived structured and true to the schema", reply)


def stream_loss(streamed: Reply, whole: Reply) -> str:
    """What the stream lost of the answer to the same greedy request, or nothing."""
    if _valid_calls(streamed) >= _valid_calls(whole):
        return ""
    fault = next(filter(None, map(call_fault, streamed.calls)), "")
    return "only when streamed, " + (fault or f"{len(streamed.calls)} of {len(whole.calls)} tool calls arrived")


def judge_result(reply: Reply, server: Server, separated: bool) -> Verdict:
    if reply.cut:
        return Verdict("inconclusive", "the token limit came before any complete answer", reply)
    if leak := _leak(reply, server, separated):
        return leak
    if "21" in reply.content:
        return Verdict("passed", "the model answered from a tool result", reply)
    return Verdict("inconclusive", "the model did not use the tool result in its answer", reply)


def tool_calls(probe: Probe, stream: bool) -> Verdict | None:
    def call(attempt: int) -> Verdict:
        prompt = (
            f"Get the weather in {_CITIES[attempt % len(_CITIES)]} for 2 days, and the current time. "
            "Call both tools now, in one answer."
        )
        reply = _ask(probe, prompt, stream=stream)
        verdict = judge_calls(reply, probe.server, bool(probe.expected.reasoning_parser))
        if not stream or verdict.status == "failed" or reply.cut or _valid_calls(reply) >= len(_TOOLS):
            return verdict
        loss = stream_loss(reply, _ask(probe, prompt))
        return Verdict("failed", loss, reply) if loss else verdict

    return _if_expected(probe, call)


def tool_result(probe: Probe) -> Verdict | None:
    # One call with an id of nine characters: Llama's template takes no more calls, Mistral's no other id.
    function = {"name": "get_weather", "arguments": '{"city": "Paris", "days": 1}'}
    made = {"id": "call00001", "type": "function", "function": function}
    messages: list[dict[str, Any]] = [
        {"role": "user", "content": "How warm will it be in Paris today, in Celsius?"},
        {"role": "assistant", "content": "", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": made["id"], "content": '{"sky": "sunny", "celsius": 21}'},
    ]

    def answer(attempt: int) -> Verdict:
        reply = _ask(probe, messages, temperature=temperature(attempt))
        return judge_result(reply, probe.server, bool(probe.expected.reasoning_parser))

    return _if_expected(probe, answer)


def _if_expected(probe: Probe, attempt: Callable[[int], Verdict]) -> Verdict | None:
    expected = probe.expected.tool_call_parser
    if not expected:
        return None
    verdict = settle(attempt, doubts=2 if probe.reasoning_parser else 1)
    return unless_missing(verdict, probe.server, expected, probe.server.tool_call_parser)


def _ask(probe: Probe, prompt: str | list[dict[str, Any]], **fields: Any) -> Reply:
    # Without thinking, calls are short; a weak model that ignores its tools rambles on for as long as it may.
    tokens = probe.budget(None if probe.reasoning_parser else _UNTHINKING_TOKENS)
    return probe.ask(prompt, think=True, tools=_TOOLS, max_tokens=tokens, **fields)


def _leak(reply: Reply, server: Server, separated: bool) -> Verdict | None:
    if leak := TOOLS.search(_said(reply)):
        written = _JSON_CALL.findall(reply.content)
        if any(_json_object(text) is None for text in written):
            return Verdict("inconclusive", "the model wrote a tool call in broken JSON", reply)
        cause = blame(server, "tool-call", server.tool_call_parser)
        return Verdict("failed", f"{leak[0]} leaks into content: {cause}", reply)
    if leak := TOOLS.search(reply.reasoning):
        if reply.calls or reply.content.strip():
            return Verdict("inconclusive", f"{leak[0]} is in reasoning_content; the model may only mention it", reply)
        message = f"the tool call is stuck in reasoning_content ({leak[0]}): the reasoning parser does not end there"
        return Verdict("failed", message, reply)
    if separated and (leak := THINKING.search(reply.content)):
        cause = blame(server, "reasoning", server.reasoning_parser)
        return Verdict("failed", f"{leak[0]} leaks into content: {cause}", reply)
    return None


def _said(reply: Reply) -> str:
    """The content, less any thinking that a server without a reasoning parser leaves in it."""
    return reply.content.rpartition("</think>")[2].strip()


def _valid_calls(reply: Reply) -> int:
    return sum(not call_fault(call) for call in reply.calls)


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
