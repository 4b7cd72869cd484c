# SPDX-License-Identifier: GPL-3.0-or-later
"""Reading a command line that starts SGLang. No grammar is at hand, since that would mean importing it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._engine.flags import Grammar, full_name, is_value
from .._errors import Refused

# Programs that adjust a process and then become it.
LAUNCHERS = ("numactl", "taskset", "nice", "ionice", "chrt", "stdbuf", "prlimit", "setpriv", "env")
_PYTHON = re.compile(r"python[\d.]*")
# The flags that have an option of their own, or that tell how many GPUs are taken, may be abbreviated.
_RECOGNISED: Grammar = {
    **{
        name: {} for name in ("model-path", "host", "port", "api-key", "reasoning-parser", "tool-call-parser", "config")
    },
    **{name: {} for name in ("admin-api-key", "tp-size", "dp-size", "pp-size")},
    "model": {"name": "model-path"},
    "tensor-parallel-size": {"name": "tp-size"},
    "data-parallel-size": {"name": "dp-size"},
    "pipeline-parallel-size": {"name": "pp-size"},
}


@dataclass(frozen=True)
class LaunchLine:
    launcher: list[str]
    # An interpreter, or the `sglang` script.
    program: str
    interpreter_options: list[str]
    arguments: list[str]

    def args(self) -> dict[str, Any]:
        """As the inventory would have them. Of a repeated flag the last counts."""
        words = list(self.arguments)
        if words and is_value(words[0]):
            words.insert(0, "--model-path")
        grouped: dict[str, list[str]] = {}
        values: list[str] = []
        for word in words:
            if is_value(word):
                values.append(word)
                continue
            name, equals, value = word.lstrip("-").partition("=")
            values = grouped[recognised(name)] = [value] if equals else []
        if grouped.pop("model-type", ["llm"]) not in (["llm"], ["auto"]):
            raise Refused("it serves something other than a language model")
        return {name: _as_written(values) for name, values in grouped.items()}


def parse(argv: Sequence[str]) -> LaunchLine | None:
    """None unless `argv` is SGLang's server itself, behind launchers at most."""
    names = [os.path.basename(word) for word in argv]
    start = next((index for index, name in enumerate(names) if name == "sglang" or _PYTHON.fullmatch(name)), None)
    if start is None or (start and names[0] not in LAUNCHERS):
        return None
    for index in range(start, len(argv) - 1):
        as_module = list(argv[index : index + 2]) == ["-m", "sglang.launch_server"]
        if as_module or (names[index] == "sglang" and argv[index + 1] == "serve"):
            return LaunchLine(list(argv[:start]), argv[start], list(argv[start + 1 : index]), list(argv[index + 2 :]))
    return None


def recognised(name: str) -> str:
    full = full_name(name, _RECOGNISED)
    return full if full in _RECOGNISED else name


def _as_written(values: list[str]) -> Any:
    typed = [_typed(value) for value in values]
    return typed[0] if len(typed) == 1 else typed or True


def _typed(word: str) -> str | int | float:
    """A number only where it is written back the same, and is no version such as 3.5."""
    for kind, form in ((int, r"-?\d{1,15}"), (float, r"0\.\d+")):
        if re.fullmatch(form, word) and str(kind(word)) == word:
            return kind(word)
    return word
