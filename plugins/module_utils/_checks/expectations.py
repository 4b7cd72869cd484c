# SPDX-License-Identifier: GPL-3.0-or-later
"""The operator states with these options what a server must achieve."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .._errors import Refused

HEALTH_CHECKS = (
    "generation",
    "api_key",
    "kv_pool",
    "long_prompt",
    "parallel",
    "speculation",
    "speed",
    "prompts",
    "sampling",
    "json_schema",
    "image",
    "lora",
)
PARSER_CHECKS = (
    "reasoning",
    "reasoning_streamed",
    "tool_calls",
    "tool_calls_streamed",
    "tool_result",
    "long_arguments",
)
CHECK_NAMES = (*HEALTH_CHECKS, *PARSER_CHECKS, "fingerprint")
# A gateway can spoil these checks.
THROUGH_GATEWAY = ("generation", *PARSER_CHECKS)

DEFAULT_MAX_TOKENS = 2048

EXPECT_OPTIONS: dict[str, dict[str, Any]] = {
    "skip": {"type": "list", "elements": "str", "choices": list(CHECK_NAMES), "default": []},
    "max_tokens": {"type": "int", "default": DEFAULT_MAX_TOKENS, "no_log": False},
    "min_kv_tokens": {"type": "int", "no_log": False},
    "min_accept_length": {"type": "float"},
    "min_tokens_per_second": {"type": "float", "no_log": False},
    "min_speed_ratio": {"type": "float"},
    "prompts": {
        "type": "list",
        "elements": "dict",
        "default": [],
        "options": {
            "prompt": {"type": "str", "required": True},
            "contains": {"type": "str"},
            "matches": {"type": "str"},
        },
    },
}
_NUMBERS = ("max_tokens", "min_kv_tokens", "min_accept_length", "min_tokens_per_second", "min_speed_ratio")


@dataclass(frozen=True)
class Prompt:
    prompt: str
    contains: str | None = None
    matches: str | None = None


@dataclass(frozen=True)
class Expectations:
    # A parser that is None goes unchecked, and "auto" stands for the one that the server reports.
    reasoning_parser: str | None = None
    tool_call_parser: str | None = None
    skip: Collection[str] = ()
    max_tokens: int = DEFAULT_MAX_TOKENS
    min_kv_tokens: int | None = None
    min_accept_length: float | None = None
    min_tokens_per_second: float | None = None
    min_speed_ratio: float | None = None
    last_tokens_per_second: float | None = None
    prompts: Sequence[Prompt] = ()

    @classmethod
    def from_options(
        cls,
        options: Mapping[str, Any] | None,
        reasoning_parser: str | None = None,
        tool_call_parser: str | None = None,
    ) -> Expectations:
        """Read options in the shape of EXPECT_OPTIONS."""
        options = options or {}
        numbers = {name: options[name] for name in _NUMBERS if options.get(name) is not None}
        for name, number in numbers.items():
            if not number > 0:
                raise Refused(f"{name} must be above 0, not {number}")
        prompts = [Prompt(**entry) for entry in options.get("prompts") or ()]
        for prompt in prompts:
            if not (prompt.contains or prompt.matches):
                raise Refused(f"prompts: {prompt.prompt!r} needs a contains or matches that is not empty")
            try:
                re.compile(prompt.matches or "")
            except re.error as error:
                raise Refused(f"prompts: {prompt.matches!r} is not a regular expression: {error}") from error
        return cls(
            reasoning_parser,
            tool_call_parser,
            skip=tuple(options.get("skip") or ()),
            prompts=prompts,
            **numbers,
        )
