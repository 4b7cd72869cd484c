# SPDX-License-Identifier: GPL-3.0-or-later
"""A command line that starts SGLang is read without a grammar, which would take an import."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._errors import Refused
from .._host import processes
from .flags import WELL_KNOWN, is_value, known_name

# These programs adjust a process and then become it.
LAUNCHERS = ("numactl", "taskset", "nice", "ionice", "chrt", "stdbuf", "prlimit", "setpriv", "env")
MENTION = re.compile(r"sglang\.launch_server|sglang\s+serve")
_PYTHON = re.compile(r"python[\d.]*")


@dataclass(frozen=True)
class LaunchLine:
    launcher: list[str]
    # It is an interpreter, or the `sglang` script.
    program: str
    interpreter_options: list[str]
    arguments: list[str]

    def args(self) -> dict[str, Any]:
        """Return the flags as the inventory would have them. Of a repeated flag the last counts."""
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
    """Return None unless `argv` is SGLang's server itself, behind launchers at most."""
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
    """Spell a well-known flag out. Any other stays as it is, since a fork's name may have underscores."""
    return known_name(name) if known_name(name) in WELL_KNOWN else name


def servers_among(pids: Iterable[int]) -> list[int]:
    """Select the servers, without their forks, which have the same command line."""
    lines = {pid: parse(processes.command_line(pid)) for pid in pids}
    found = [pid for pid, line in lines.items() if line and not line.launcher]
    return [pid for pid in found if int(processes.status(pid, "PPid") or 0) not in found]


def running_port(pids: Iterable[int]) -> int | None:
    """Read the port from the process, since an edit by hand may have moved it."""
    lines = filter(None, (parse(processes.command_line(pid)) for pid in pids))
    port = next((line.args().get("port") for line in lines), None)
    return port if isinstance(port, int) else None


def installed(python: str, env: Mapping[str, str]) -> tuple[str, list[str]]:
    """Find the version and folder of an interpreter's SGLang without running it. A checkout has no version."""
    prefix = Path(python).parent.parent
    folders = [Path(folder, "sglang") for folder in env.get("PYTHONPATH", "").split(":") if folder]
    folders += [*prefix.glob("lib/python*/*-packages/sglang"), *prefix.glob("local/lib/python*/*-packages/sglang")]
    found = list(filter(Path.is_dir, folders))[:1]
    versions = (info.stem.removeprefix("sglang-") for each in found for info in each.parent.glob("sglang-*.dist-info"))
    return next(versions, "unknown"), list(map(str, found))


def _as_written(values: list[str]) -> Any:
    typed = [_typed(value) for value in values]
    return typed[0] if len(typed) == 1 else typed or True


def _typed(word: str) -> str | int | float:
    """Make a number only where it is written back the same, and is no version such as 3.5."""
    for kind, form in ((int, r"-?\d{1,15}"), (float, r"0\.\d+")):
        if re.fullmatch(form, word) and str(kind(word)) == word:
            return kind(word)
    return word
