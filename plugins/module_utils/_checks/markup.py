# SPDX-License-Identifier: GPL-3.0-or-later
"""Model families write this markup, and their reasoning parsers have these quirks."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from .reply import Reply

THINKING = re.compile(
    r"</?(?:\w+[:|])?think>|◁/?think▷|\[/?THINK\]|<\|channel\|?>|<channel\|>|assistantfinal"
    r"|<\|(?:START|END)_THINKING\|>|<\|inner_(?:pre|suf)fix\|>"
)
TOOLS = re.compile(
    r"<[/|\uff5c]?[\w:|]{0,64}(?:tool|function)[_▁]call[\w▁]{0,64}[|\uff5c]?>"
    r"|<function[= ]|<arg_key>|<\uff5cDSML\uff5c|\[TOOL_CALLS\]"
    r"|<\|(?:python_tag|action_start|START_ACTION)\|>|commentary to=functions\."
)

# A tokenizer or template that does not fit lets these through: the marks of a turn, and those for white space.
_TURN = re.compile(
    r"<\|(?:im_\w+|endoftext|end_of_text|eo[tm]_id|(?:start|end)_header_id|user|assistant|system|observation)\|>"
    r"|<\uff5c(?:User|Assistant|(?:begin|end)▁of▁sentence)\uff5c>|<(?:start|end)_of_turn>|</s>|\[/?INST\]|\[EOS\]|<unk>"
)
_SPACE_MARK = re.compile(r"\u0120|\u010a|(?<![\uff5c<])▁(?![\w▁]*\uff5c)|<0x0A>")

# A template ignores the switch that is not its own: Qwen and GLM read one, Kimi and DeepSeek the other.
_SWITCHES = ("thinking", "enable_thinking")
_OWN_SWITCH: dict[str, dict[str, Any]] = {
    "mistral": {"reasoning_effort": "high"},
    "hunyuan": {"reasoning_effort": "high"},
    "minimax-m3": {"chat_template_kwargs": {"thinking_mode": "enabled"}},
    "gigachat4": {"chat_template_kwargs": {"reasoning": True}},
}


def stray_marker(text: str) -> str:
    """Describe a marker that no client should see, or return nothing."""
    if turn := _TURN.search(text):
        return f"the turn marker {turn[0]} is in the answer: the chat template or the stop tokens do not fit the model"
    if len(marks := _SPACE_MARK.findall(text)) > 1:
        return f"the answer has the tokenizer's mark {marks[0]} for white space: the tokenizer is not decoded rightly"
    return ""


def thinking_fields(parser: str | None, on: bool) -> dict[str, Any]:
    """Return the request fields that turn thinking on or off for this parser's family."""
    if parser is None:
        return {}
    if parser in _OWN_SWITCH:
        return _OWN_SWITCH[parser] if on else {}
    return {"chat_template_kwargs": dict.fromkeys(_SWITCHES, on)}


def as_client_sees(reply: Reply, parser: str | None) -> Reply:
    """Take out the thinking that minimax-append-think leaves in content by design, as its clients do."""
    if parser != "minimax-append-think" or not reply.content.startswith("<think>"):
        return reply
    thought, _end, answer = reply.content.partition("</think>")
    return replace(reply, reasoning=thought.replace("<think>", ""), content=answer)
