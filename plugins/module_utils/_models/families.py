# SPDX-License-Identifier: GPL-3.0-or-later
"""Which parsers read which markup. The rules look at how a template writes calls and thinking, not at names."""

from __future__ import annotations

import re
from dataclasses import dataclass

_BAR = "\uff5c"


@dataclass(frozen=True)
class Rule:
    names: tuple[str, ...]  # the parser's name, then those that other releases of SGLang have for the same markup
    signs: tuple[str, ...]  # all must be found: regular expressions over the template, or `config:` and one over that
    evidence: str


def _rule(names: str, evidence: str, *signs: str) -> Rule:
    return Rule(tuple(names.split()), signs, evidence)


def _own(names: str, marker: str) -> Rule:
    return _rule(names, f"the chat template has {marker}", re.escape(marker))


def _architecture(names: str, pattern: str) -> Rule:
    return _rule(names, "config.json names this family's architecture", f"config:{pattern}")


_THINK = r"</?think>"
# After the last mention of the generation prompt, a <think> that is not closed at once.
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
_HUNYUAN = (r"<tool_calls[:>]", r"<tool_sep[:>]")

# Families whose two parsers share a name and a sign.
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
    _rule("interns1", "the chat template has Intern-S1's plugin calls", r"<\|action_start\|>", "default_thinking_sys"),
    _rule("hunyuan", "the chat template has <tool_calls> and <tool_sep>", *_HUNYUAN),
    _rule("ling3", "the chat template has <role> turns and <arg_key>", r"<\|role_end\|>", "<arg_key>"),
    _rule("mimo", "the chat template has MiMo's XML calls", *_XML_CALLS, "You are MiMo|keep_all_reasoning"),
    _rule("step3p5", "the chat template has Step's turns with XML calls", _STEP, *_XML_CALLS),
    _rule("step3p5", "config.json names Step 3.x, whose template has XML calls", r"config:step3p\d", *_XML_CALLS),
)

# The first rule that matches decides, so a family comes before those that it resembles.
REASONING = (
    *_PAIRS,
    _rule("qwen4 qwen3", "the chat template has Qwen's XML calls and reasoning effort", *_QWEN4),
    _architecture("deepseek-v41", r"deepseek_?v41"),
    _architecture("deepseek-v4", r"deepseek_?v4"),
    _own("kimi", "◁think▷"),
    _own("mistral", "[THINK]"),
    _rule("kimi_k2", "the chat template has Kimi's tool tokens and <think>", _KIMI, _THINK),
    _rule(
        "minimax-append-think", "the chat template has <minimax:tool_call> and <think>", "<minimax:tool_call>", _THINK
    ),
    _rule("glm45", "the chat template has GLM's turns and <think>", _GLM, _THINK),
    _rule("deepseek-v4", "the chat template has DSML tool_calls", _DSML, r"tool_calls>"),
    _rule(
        "deepseek-v3",
        "the chat template has DeepSeek's turns and a thinking switch",
        _DEEPSEEK,
        _THINK,
        r"\bthinking\b",
    ),
    _rule("deepseek-r1", "the chat template has DeepSeek's turns and </think>, with no switch", _DEEPSEEK, _THINK),
    _rule("granite_thinking_parser nemotron_3", "the chat template has Granite's thinking settings", *_GRANITE),
    _rule(
        "nemotron_3 nano_v3",
        "the chat template has <think> and truncate_history_thinking",
        _THINK,
        "truncate_history_thinking",
    ),
    _rule(
        "nemotron_3 nano_v3",
        "config.json names Nemotron, whose template has <think>",
        "config:nemotron_?h",
        _THINK,
        *_XML_CALLS,
    ),
    _rule("qwen3", "the chat template has <think> and the switch enable_thinking", _THINK, "enable_thinking"),
    # Qwen's Instruct releases mention <think> only to strip it from earlier turns, so that alone proves nothing.
    _rule(
        "qwen3-thinking",
        "the chat template has ChatML turns and opens each answer with <think>",
        r"<\|im_start\|>",
        _OPENS_THINKING,
    ),
    _rule("deepseek-r1", "the chat template opens each answer with <think>", _OPENS_THINKING),
)

TOOL_CALLS = (
    *_PAIRS,
    _rule("qwen4 qwen3_coder", "the chat template has Qwen's XML calls and reasoning effort", *_QWEN4),
    _architecture("deepseekv41", r"deepseek_?v41"),
    _architecture("deepseekv4", r"deepseek_?v4"),
    _own("kimi_k2", "<|tool_calls_section_begin|>"),
    _own("minimax-m2", "<minimax:tool_call>"),
    _own("mistral", "[TOOL_CALLS]"),
    _own("lfm2", "<|tool_call_start|>"),
    _own("zyphra_xml", "<zyphra_tool_call>"),
    _rule(
        "glm glm45",
        "the chat template has <arg_key> and <arg_value> on lines of their own",
        _GLM,
        r"</arg_key>(?:\\n|\s)+<arg_value>",
    ),
    _rule("glm47", "the chat template has <arg_key> and <arg_value> on one line", _GLM, "<arg_key>"),
    _rule("deepseekv32", "the chat template has DSML function_calls", _DSML, "function_calls>"),
    _rule("deepseekv4", "the chat template has DSML tool_calls", _DSML, "tool_calls>"),
    _rule("deepseekv3", "the chat template has DeepSeek's tool tokens with fenced JSON", _DEEPSEEK_CALLS, "```json"),
    _rule("deepseekv31", "the chat template has DeepSeek's tool tokens with bare JSON", _DEEPSEEK_CALLS),
    _rule("granite_toolcall_parser qwen3_coder", "the chat template has Granite's XML calls", *_GRANITE, *_XML_CALLS),
    _rule("qwen3_coder", "the chat template has <function= and <parameter= inside <tool_call>", *_XML_CALLS),
    _rule(
        "qwen qwen25", "the chat template has JSON inside <tool_call>", r"<\|im_start\|>", "<tool_call>", r'"name\\?"'
    ),
    _rule("hermes", "the chat template has JSON inside <tool_call>, without ChatML turns", "<tool_call>", r'"name\\?"'),
    _rule("llama3", "the chat template has Llama 3's turns and its ipython role", r"<\|start_header_id\|>", "ipython"),
    _rule("pythonic", "the chat template has Llama 4's turns and its ipython role", r"<\|header_start\|>", "ipython"),
)

# These ship without a chat template, and SGLang writes their prompts itself.
WITHOUT_TEMPLATE = {
    "reasoning": (_architecture("deepseek-v3", r"deepseek_?v32"), _architecture("minimax-m3", r"minimax_?m3")),
    "tool_calls": (_architecture("deepseekv32", r"deepseek_?v32"), _architecture("minimax-m3", r"minimax_?m3")),
}
