# SPDX-License-Identifier: GPL-3.0-or-later
"""What a service's configuration means is one flat table. Two equal tables need no restart between them."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from .._secrets import HIDDEN, is_secret_variable
from .._sglang import command
from .._sglang.flags import Flags, Grammar, meaning
from .service import Service

Settings = dict[str, str]
MODEL = f"--{command.MODEL}"


@dataclass(frozen=True)
class ResolvedConfig:
    flags: Flags
    # These flags stay off the command line, and out of revisions.
    keys: Flags
    settings: Settings

    def replaces(self, keys: Flags) -> list[str]:
        """Name the keys that get another value, which the settings do not show."""
        return [f"--{name}" for name, words in self.keys.items() if keys.get(name, words) != words]


def interpret(service: Service, python: str, grammar: Grammar, chosen: Mapping[str, str]) -> ResolvedConfig:
    """`chosen` has the parsers that `auto` stands for, by flag."""
    options = {option: getattr(service, option) for option in command.OPTION_OF_FLAG.values()}
    for flag, option in command.PARSERS.items():
        parser = chosen.get(flag, "auto") if options[option] == "auto" else options[option]
        options[option] = None if parser == "none" else parser
    flags, keys = command.resolve({**options, "metrics": not service.adopts}, service.args, grammar)
    return ResolvedConfig(flags, keys, _table(service, python, grammar, flags, keys))


def _table(service: Service, python: str, grammar: Grammar, flags: Flags, keys: Flags) -> Settings:
    optional = {
        "model_revision": service.model_revision,
        "user": service.user,
        "launcher": shlex.join(service.launcher) or None,
        "gpus": None if service.gpus is None else ",".join(service.gpus),
        "numa_node": service.numa_node,
        "firewall": None if service.firewall else "false",
    }
    table = {"python": python, **{name: str(value) for name, value in optional.items() if value is not None}}
    table |= {f"--{name}": meaning(name, words, grammar) for name, words in flags.items()}
    table |= {f"--{name}": HIDDEN for name in keys}
    table |= {f"env.{name}": value for name, value in service.env.items()}
    for _section, key, value in service.directives:
        table[f"unit.{key}"] = f"{table[f'unit.{key}']}\n{value}" if f"unit.{key}" in table else value
    return table


def differing(before: Settings, after: Settings) -> list[str]:
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))


def touched(before: Settings, after: Settings, replaced_keys: Collection[str] = ()) -> set[str]:
    """Return the differing settings under the names that checks know them by."""
    names = {MODEL: "model", "model_revision": "model", "python": "runtime"}
    return {names.get(name, name.removeprefix("--")) for name in (*differing(before, after), *replaced_keys)}


def shown(settings: Settings, other: Settings, replaced_keys: Collection[str] = ()) -> Settings:
    """Hide the secrets. A hidden value says when it differs from `other`'s, or is among `replaced_keys`."""
    table = {}
    for name, value in sorted(settings.items()):
        if value == HIDDEN or (name.startswith("env.") and is_secret_variable(name.removeprefix("env."))):
            is_new = other.get(name, value) != value or name in replaced_keys
            table[name] = f"{HIDDEN} (new)" if is_new else HIDDEN
        else:
            table[name] = value.replace("\n", "\\n")
    return table
