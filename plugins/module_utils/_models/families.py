# SPDX-License-Identifier: GPL-3.0-or-later
"""These rules choose parsers by how a template writes calls and thinking, not by a model's name."""

from __future__ import annotations

import re
from dataclasses import dataclass

_BAR = "\uff5c"


@dataclass(frozen=True)
class Rule:
    names: tuple[str, ...]  # Other releases of SGLang know the parser under the later names.
    signs: tuple[str, ...]  # All these patterns must be in the template or, after `config:`, in the architecture.
    evidence: str


def _rule(names: str, evidence: str, *signs: str) -> Rule:
    return Rule(tuple(names.split()), signs, evidence)


def _has(names: str, markup: str, *signs: str) -> Rule:
    return _rule(names, f"the chat template has {markup}", *signs)


def _own(names: str, marker: str) -> Rule:
    return _has(names, marker, re.escape(marker))


def _architecture(names: str, pattern: str) -> Rule:
    return _rule(names, "config.json names this family's architecture", f"config:{pattern}")


_THINK = r"</?think>"
# This finds a <think> that follows the last mention of the generation prompt and is not closed at once.
_OPENS_THINKING = r"(?s)add_generation_prompt(?!.*?add_generation_prompt).*?<think>(?!(?:\\n|\s)*</think>)"
_KIMI = r"<\|tool_calls_section_begin\|>"
_GLM = r"\[gMASK\]|<\|observation\|>"
_DEEPSEEK = f"<{_BAR}Assistant{_BAR}>"
_DEEPSEEK_CALLS = f"<{_BAR}tool▁calls▁begin{_BAR}>"
_DSML = f"{_BAR}DSML{_BAR}"
_XML_CALLS = (r"<tool_call>", r"<function=", r"<parameter=")
_STEP = r"<\|im_start\|>tool_response|<im_patch>"
_QWEN4 = (*_XML_CALLS, "Reasoning effort is set to", "preserve_thinking")
_GRANITE = ("truncate_history_thinking", "defer_loading")

# In these families, both parsers share a name and a sign.
_PAIRS = (
    _architecture("kimi_k3", r"kimi_?k3"),
    _architecture("step5", r"step5"),
    _architecture("gigachat4", r"gigachat4"),
    _own("ernie55", "<ernie:tool_call>"),
    _own("minimax-m3", "<mm:think>"),
    _own("gemma4", "<|channel>"),
    _own("beam", "<rfl:parameter"),
    _own("gpt-oss", "<|channel|>"),
    _own("apertus2509", "<|inner_prefix|>"),
    _own("cohere_command4", "<|START_ACTION|>"),
    _own("iquest_q1", "<|iquest_assistant|>"),
    _own("k2_horizon", "<ifm|tool_call>"),
    _own("gigachat35", f"<{_BAR}GCML{_BAR}"),
    _own("step3", "<steptml:invoke"),
    _has("interns1", "Intern-S1's plugin calls", r"<\|action_start\|>", "default_thinking_sys"),
    _has("hunyuan", "<tool_calls> and <tool_sep>", r"<tool_calls[:>]", r"<tool_sep[:>]"),
    _has("ling3", "<role> turns and <arg_key>", r"<\|role_end\|>", "<arg_key>"),
    _has("mimo", "MiMo's XML calls", *_XML_CALLS, "You are MiMo|keep_all_reasoning"),
    _has("step3p5", "Step's turns with XML calls", _STEP, *_XML_CALLS),
    _rule("step3p5", "config.json names Step 3.x, whose template has XML calls", r"config:step3p\d", *_XML_CALLS),
)

# The first rule that matches decides, so a family comes before those that it resembles.
REASONING = (
    *_PAIRS,
    _has("qwen4 qwen3", "Qwen's XML calls and reasoning effort", *_QWEN4),
    _architecture("deepseek-v41", r"deepseek_?v41"),
    _architecture("deepseek-v4", r"deepseek_?v4"),
    _own("kimi", "◁think▷"),
    _own("mistral", "[THINK]"),
    _has("kimi_k2", "Kimi's tool tokens and <think>", _KIMI, _THINK),
    _has("minimax-append-think", "<minimax:tool_call> and <think>", "<minimax:tool_call>", _THINK),
    _has("glm45", "GLM's turns and <think>", _GLM, _THINK),
    _has("deepseek-v4", "DSML tool_calls", _DSML, r"tool_calls>"),
    _has("deepseek-v3", "DeepSeek's turns and a thinking switch", _DEEPSEEK, _THINK, r"\bthinking\b"),
    _has("deepseek-r1", "DeepSeek's turns and </think>, with no switch", _DEEPSEEK, _THINK),
    _has("granite_thinking_parser nemotron_3", "Granite's thinking settings", *_GRANITE),
    _has("nemotron_3 nano_v3", "<think> and truncate_history_thinking", _THINK, "truncate_history_thinking"),
    _rule(
        "nemotron_3 nano_v3",
        "config.json names Nemotron, whose template has <think>",
        "config:nemotron_?h",
        _THINK,
        *_XML_CALLS,
    ),
    _has("qwen3", "<think> and the switch enable_thinking", _THINK, "enable_thinking"),
    # Qwen's Instruct releases mention <think> only to strip it from earlier turns, so that alone proves nothing.
    _has("qwen3-thinking", "ChatML turns and opens each answer with <think>", r"<\|im_start\|>", _OPENS_THINKING),
    _rule("deepseek-r1", "the chat template opens each answer with <think>", _OPENS_THINKING),
)

TOOL_CALLS = (
    *_PAIRS,
    _has("qwen4 qwen3_coder", "Qwen's XML calls and reasoning effort", *_QWEN4),
    _architecture("deepseekv41", r"deepseek_?v41"),
    _architecture("deepseekv4", r"deepseek_?v4"),
    _own("kimi_k2", "<|tool_calls_section_begin|>"),
    _own("minimax-m2", "<minimax:tool_call>"),
    _own("mistral", "[TOOL_CALLS]"),
    _own("lfm2", "<|tool_call_start|>"),
    _own("zyphra_xml", "<zyphra_tool_call>"),
    _has("glm glm45", "<arg_key> and <arg_value> on lines of their own", _GLM, r"</arg_key>(?:\\n|\s)+<arg_value>"),
    _has("glm47", "<arg_key> and <arg_value> on one line", _GLM, "<arg_key>"),
    _has("deepseekv32", "DSML function_calls", _DSML, "function_calls>"),
    _has("deepseekv4", "DSML tool_calls", _DSML, "tool_calls>"),
    _has("deepseekv3", "DeepSeek's tool tokens with fenced JSON", _DEEPSEEK_CALLS, "```json"),
    _has("deepseekv31", "DeepSeek's tool tokens with bare JSON", _DEEPSEEK_CALLS),
    _has("granite_toolcall_parser qwen3_coder", "Granite's XML calls", *_GRANITE, *_XML_CALLS),
    _has("qwen3_coder", "<function= and <parameter= inside <tool_call>", *_XML_CALLS),
    _has("qwen qwen25", "JSON inside <tool_call>", r"<\|im_start\|>", "<tool_call>", r'"name\\?"'),
    _has("hermes", "JSON inside <tool_call>, without ChatML turns", "<tool_call>", r'"name\\?"'),
    _has("llama3", "Llama 3's turns and its ipython role", r"<\|start_header_id\|>", "ipython"),
    _has("pythonic", "Llama 4's turns and its ipython role", r"<\|header_start\|>", "ipython"),
)

# These ship without a chat template, and SGLang writes their prompts itself.
WITHOUT_TEMPLATE = {
    "reasoning": (_architecture("deepseek-v3", r"deepseek_?v32"), _architecture("minimax-m3", r"minimax_?m3")),
    "tool_calls": (_architecture("deepseekv32", r"deepseek_?v32"), _architecture("minimax-m3", r"minimax_?m3")),
}
