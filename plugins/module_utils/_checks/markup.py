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

# A template ignores the switch that is not its own: Qwen and GLM read one, Kimi and DeepSeek the other.
_SWITCHES = ("thinking", "enable_thinking")
_OWN_SWITCH: dict[str, dict[str, Any]] = {
    "mistral": {"reasoning_effort": "high"},
    "hunyuan": {"reasoning_effort": "high"},
    "minimax-m3": {"chat_template_kwargs": {"thinking_mode": "enabled"}},
    "gigachat4": {"chat_template_kwargs": {"reasoning": True}},
}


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
