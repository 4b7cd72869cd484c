# SPDX-License-Identifier: GPL-3.0-or-later
"""What a service's configuration means, as one flat table. Two equal tables need no restart between them."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from .._engine import flags as engine_flags
from .._engine import gate
from .._engine.flags import Flags, Grammar
from .._errors import Refused
from .._secrets import HIDDEN, is_secret_flag, is_secret_variable
from .service import Service

Settings = dict[str, str]
PARSERS = {"reasoning-parser": "reasoning_parser", "tool-call-parser": "tool_call_parser"}
OPTION_OF_FLAG = {"model-path": "model", "host": "host", "port": "port", "api-key": "api_key", **PARSERS}
_METRICS = "enable-metrics"
_RESERVED = (gate.FLAG, "config", "help")


@dataclass(frozen=True)
class Meaning:
    flags: Flags
    # Flags that stay off the command line, and out of revisions.
    keys: Flags
    settings: Settings


def interpret(service: Service, python: str, grammar: Grammar, chosen: Mapping[str, str]) -> Meaning:
    """`chosen` has the parsers that `auto` stands for, by flag."""
    given = engine_flags.interpret(service.args, grammar)
    for name in given:
        # SGLang's own `auto` can only be asked for here.
        if name in OPTION_OF_FLAG and not (name in PARSERS and given[name] == ["auto"]):
            raise Refused(f"--{name} does not belong in args: set the service's option {OPTION_OF_FLAG[name]}")
        if name in _RESERVED:
            raise Refused(f"--{name} cannot be used in args; the rollout needs it for itself")
    flags = {"model-path": [service.model], "host": [service.host], "port": [str(service.port)]}
    for flag, option in PARSERS.items():
        parser = getattr(service, option)
        parser = chosen.get(flag, parser) if parser == "auto" else parser
        flags.update({} if parser == "none" else {flag: [parser]})
    keys = {name: words for name, words in given.items() if words and is_secret_flag(name)}
    keys.update({"api-key": [service.api_key]} if service.api_key else {})
    if dashed := [name for name, words in keys.items() if any(word.startswith("-") for word in words)]:
        raise Refused(f"SGLang cannot read a --{dashed[0]} that starts with a dash")
    flags.update({name: words for name, words in given.items() if name not in keys})
    mentioned = {engine_flags.full_name(name, grammar) for name in service.args}
    if _METRICS in grammar and _METRICS not in mentioned and not service.adopts:
        flags[_METRICS] = []
    return Meaning(flags, keys, _table(service, python, grammar, flags, keys))


def _table(service: Service, python: str, grammar: Grammar, flags: Flags, keys: Flags) -> Settings:
    optional = {
        "model_revision": service.model_revision,
        "user": service.user,
        "launcher": shlex.join(service.launcher) or None,
        "gpus": None if service.gpus is None else ",".join(service.gpus),
        "numa_node": service.numa_node,
    }
    table = {"python": python, **{name: str(value) for name, value in optional.items() if value is not None}}
    table |= {f"--{name}": engine_flags.meaning(name, words, grammar) for name, words in flags.items()}
    table |= {f"--{name}": HIDDEN for name in keys}
    table |= {f"env.{name}": value for name, value in service.env.items()}
    for _section, key, value in service.directives:
        table[f"unit.{key}"] = f"{table[f'unit.{key}']}\n{value}" if f"unit.{key}" in table else value
    return table


def differing(before: Settings, after: Settings) -> list[str]:
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))


def touched(before: Settings, after: Settings) -> set[str]:
    """The differing settings, under the names that checks know them by."""
    names = {"--model-path": "model", "model_revision": "model", "python": "runtime"}
    return {names.get(name, name.removeprefix("--")) for name in differing(before, after)}


def shown(settings: Settings, other: Settings, replaced_keys: Flags | None = None) -> Settings:
    """For people. A hidden value says when it differs from `other`'s, or is among `replaced_keys`."""
    table = {}
    for name, value in sorted(settings.items()):
        hidden = value == HIDDEN or (name.startswith("env.") and is_secret_variable(name.removeprefix("env.")))
        new = other.get(name, value) != value or name.removeprefix("--") in (replaced_keys or {})
        table[name] = (f"{HIDDEN} (new)" if new else HIDDEN) if hidden else value.replace("\n", "\\n")
    return table
