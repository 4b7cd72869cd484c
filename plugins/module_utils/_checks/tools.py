# SPDX-License-Identifier: GPL-3.0-or-later
"""These checks ask whether tool calls arrive structured, and whether a tool's result leads to an answer."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from .markup import THINKING, TOOLS, stray_marker
from .probe import Probe, temperature
from .reasoning import blame, fail_if_missing
from .reply import Call, Reply
from .retry import Verdict, settle

# Streaming parsers have lost strings, numbers and calls without arguments, so the tools have each.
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
_FILE_SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}, "text": {"type": "string"}}}
_WRITE_FILE = {
    "type": "function",
    "function": {
        "name": "write_file",
        "description": "Save a file",
        "parameters": _FILE_SCHEMA | {"required": ["path", "text"]},
    },
}
# Parsers have broken on quotes, braces, backslashes, tags and line ends.
_LONG_TEXT = """def greet(name):
    tags = {"open": "<b>", "close": "</b>"}
    print("Hello, " + tags["open"] + name + tags["close"] + "!\\n")

for person in ["Ada", "Grace", "Linus"]:
    greet(person)
"""
_CITIES = ("Paris", "Oslo", "Lima", "Tokyo", "Cairo", "Rome")
_FEWEST_CALL_TOKENS = 8
_UNTHINKING_TOKENS = 256
_JSON_CALL = re.compile(r"<tool_call>\s*(\{.*?)(?:</tool_call>|\Z)", re.DOTALL)


def call_fault(call: Call) -> str:
    """Say how a call breaks its tool's schema, or return nothing."""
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


def judge_calls(reply: Reply, probe: Probe) -> Verdict:
    if verdict := _cut_or_leaking(reply, probe):
        return verdict
    if not reply.calls:
        if _said(reply) or reply.tokens < _FEWEST_CALL_TOKENS:
            return Verdict("inconclusive", "the model made no tool call in any known markup", reply)
        cause = blame(probe.server, "tool-call")
        return Verdict("failed", f"neither a tool call nor an answer arrived: {cause}", reply)
    if fault := _first_fault(reply):
        return Verdict("inconclusive", f"{fault}, which may be the model's own mistake", reply)
    if fault := _unusable(reply):
        return Verdict("failed", f"{fault}, so the openai client cannot use it", reply)
    if empty := [call.name for call in reply.calls if not call.arguments]:
        return Verdict(
            "inconclusive", f"the arguments of {empty[0]} are empty, not {{}}, and some clients drop such a call", reply
        )
    if reply.finish != "tool_calls":
        return Verdict("failed", f"tool calls arrived with finish_reason {reply.finish}", reply)
    count = "one tool call" if len(reply.calls) == 1 else f"{len(reply.calls)} tool calls"
    return Verdict("passed", f"{count} arrived structured and true to the schema", reply)


def tool_calls(probe: Probe, stream: bool) -> Verdict | None:
    def call(attempt: int) -> Verdict:
        prompt = (
            f"Get the weather in {_CITIES[attempt % len(_CITIES)]} for 2 days, and the current time. "
            "Call both tools now, in one answer."
        )
        reply = _ask(probe, prompt, stream=stream)
        verdict = judge_calls(reply, probe)
        if not stream or verdict.status == "failed" or reply.cut or _valid_calls(reply) >= len(_TOOLS):
            return verdict
        # The request is greedy, so asking again without a stream shows what the stream lost.
        whole = _ask(probe, prompt)
        if _valid_calls(reply) >= _valid_calls(whole):
            return verdict
        loss = _first_fault(reply) or f"{len(reply.calls)} of {len(whole.calls)} tool calls arrived"
        return Verdict("failed", f"only when streamed, {loss}", reply)

    return _if_expected(probe, call)


def long_arguments(probe: Probe) -> Verdict | None:
    """A model that will not make this call leaves nothing to judge."""

    def call(attempt: int) -> Verdict:
        prompt = f"Call write_file to save exactly this text as {_CITIES[attempt % len(_CITIES)]}.py:\n\n{_LONG_TEXT}"
        reply = _ask(probe, prompt, tools=[_WRITE_FILE], stream=True)
        if _long_text_in(reply) and not _unusable(reply) and not _cut_or_leaking(reply, probe):
            return Verdict("passed", "a call with long arguments arrived whole in a stream", reply)
        if (
            not reply.cut
            and (reply.calls or TOOLS.search(reply.content))
            and _long_text_in(_ask(probe, prompt, tools=[_WRITE_FILE]))
        ):
            return Verdict("failed", "only when streamed, a call's long arguments are lost or broken", reply)
        return Verdict("inconclusive", "the model made no call with long arguments", reply)

    return settle(call, doubts=1) if probe.expected.tool_call_parser else None


def tool_result(probe: Probe) -> Verdict | None:
    # Llama's template takes only one call, and Mistral's only an id of nine characters.
    function = {"name": "get_weather", "arguments": '{"city": "Paris", "days": 1}'}
    made = {"id": "call00001", "type": "function", "function": function}
    messages: list[dict[str, Any]] = [
        {"role": "user", "content": "How warm will it be in Paris today, in Celsius?"},
        {"role": "assistant", "content": "", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": made["id"], "content": '{"sky": "sunny", "celsius": 21}'},
    ]

    def answer(attempt: int) -> Verdict:
        reply = _ask(probe, messages, temperature=temperature(attempt))
        if verdict := _cut_or_leaking(reply, probe):
            return verdict
        if "21" in reply.content:
            return Verdict("passed", "the model answered from a tool result", reply)
        return Verdict("inconclusive", "the model did not use the tool result in its answer", reply)

    return _if_expected(probe, answer)


def _if_expected(probe: Probe, attempt: Callable[[int], Verdict]) -> Verdict | None:
    expected = probe.expected.tool_call_parser
    if not expected:
        return None
    verdict = settle(attempt, doubts=2 if probe.reasoning_parser else 1)
    return fail_if_missing(verdict, probe.server, expected, probe.server.tool_call_parser)


def _ask(probe: Probe, prompt: str | list[dict[str, Any]], **fields: Any) -> Reply:
    # Without thinking, calls are short; a weak model that ignores its tools rambles on for as long as it may.
    tokens = probe.budget(None if probe.reasoning_parser else _UNTHINKING_TOKENS)
    return probe.ask(prompt, think=True, max_tokens=tokens, **{"tools": _TOOLS, **fields})


def _cut_or_leaking(reply: Reply, probe: Probe) -> Verdict | None:
    if not TOOLS.search(reply.content) and (marker := stray_marker(reply.content)):
        return Verdict("failed", marker, reply)
    if reply.cut:
        return Verdict("inconclusive", "the token limit came before any complete answer", reply)
    if leak := TOOLS.search(_said(reply)):
        if any(_json_object(text) is None for text in _JSON_CALL.findall(reply.content)):
            return Verdict("inconclusive", "the model wrote a tool call in broken JSON", reply)
        return Verdict("failed", f"{leak[0]} leaks into content: {blame(probe.server, 'tool-call')}", reply)
    if leak := TOOLS.search(reply.reasoning):
        if reply.calls or reply.content.strip():
            return Verdict("inconclusive", f"{leak[0]} is in reasoning_content; the model may only mention it", reply)
        message = f"the tool call is stuck in reasoning_content ({leak[0]}): the reasoning parser does not end there"
        return Verdict("failed", message, reply)
    if probe.expected.reasoning_parser and (leak := THINKING.search(reply.content)):
        return Verdict("failed", f"{leak[0]} leaks into content: {blame(probe.server, 'reasoning')}", reply)
    return None


def _unusable(reply: Reply) -> str:
    identifiers = [call.id for call in reply.calls]
    if not all(identifiers) or len(set(identifiers)) < len(identifiers):
        return "a tool call has no id of its own"
    return "" if all(call.is_indexed for call in reply.calls) else "a piece of a tool call has no index"


def _long_text_in(reply: Reply) -> bool:
    texts = [str((_json_object(call.arguments) or {}).get("text")) for call in reply.calls if call.name == "write_file"]
    return any("def greet" in text and "greet(person)" in text and "\n" in text for text in texts)


def _said(reply: Reply) -> str:
    """Return the content, less any thinking that a server without a reasoning parser leaves in it."""
    return reply.content.rpartition("</think>")[2].strip()


def _valid_calls(reply: Reply) -> int:
    return len([call for call in reply.calls if not call_fault(call)])


def _first_fault(reply: Reply) -> str:
    return next(filter(None, map(call_fault, reply.calls)), "")


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
