# SPDX-License-Identifier: GPL-3.0-or-later
"""Each check is a check of certain settings."""

from __future__ import annotations

from fnmatch import fnmatchcase

_OUTPUT = ("runtime", "env.*", "*dtype", "quantization", "*-backend", "speculative-*", "*-size", "*cache*", "*graph*")
_TEMPLATE = ("*chat-template*", "tokenizer-path", "reasoning-parser")
_TOOLS = (*_TEMPLATE, "tool-call-parser")
# A lower limit of tokens can cut an answer that was whole, and so can thinking that no longer is switched off.
LIMITS = {"expect", "context-length", "max-total-tokens", "reasoning-parser"}
# Some values of these switch constrained answers off.
GRAMMARS = {"grammar-backend", "speculative-algorithm"}

# A check that is not listed is never excused.
_SUBJECTS = {
    "generation": _OUTPUT,
    "long_prompt": (*_OUTPUT, "context-length", "max-prefill-tokens"),
    "parallel": (*_OUTPUT, "max-running-requests", "*overlap*"),
    "sampling": (*_OUTPUT, "*sampling*"),
    "json_schema": (*_OUTPUT, *_TEMPLATE, "*grammar*", "constrained-*"),
    "image": (*_OUTPUT, *_TEMPLATE, "*mm-*", "*multimodal*"),
    "lora": (*_OUTPUT, "*lora*"),
    "fingerprint": (*_OUTPUT, *_TEMPLATE),
    "api_key": ("api-key", "api_key"),
    "kv_pool": ("expect", "mem-fraction-static", "context-length", "max-total-tokens", "kv-cache-dtype", "*p-size"),
    "speculation": ("expect", "speculative-*"),
    "speed": ("expect", *_OUTPUT),
    "prompt_*": ("expect", *_TEMPLATE),
    "reasoning": _TEMPLATE,
    "tool_calls": _TOOLS,
    "tool_result": _TOOLS,
    # Speculation hands the streaming parsers several tokens at a time.
    "reasoning_streamed": (*_TEMPLATE, "speculative-*", "stream-interval"),
    "long_arguments": (*_TOOLS, "speculative-*", "stream-interval"),
    "tool_calls_streamed": (*_TOOLS, "speculative-*", "stream-interval"),
}


def is_untouched(check: str, touched: set[str]) -> bool:
    return any(fnmatchcase(check, name) for name in _SUBJECTS) and not is_about(check, touched)


def is_about(check: str, settings: set[str]) -> bool:
    subjects = [pattern for name, patterns in _SUBJECTS.items() if fnmatchcase(check, name) for pattern in patterns]
    return any(fnmatchcase(name, pattern) for name in settings for pattern in subjects)
