# SPDX-License-Identifier: GPL-3.0-or-later
"""A revision: everything needed to start one configuration again, whatever later releases default to."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .._digest import digest, fingerprint
from .._engine import endpoint
from .._engine.flags import Flags, Grammar
from .._secrets import holds_secret
from .service import Policy
from .settings import Settings

MODEL_FLAGS = ("model-path", "speculative-draft-model-path")


@dataclass
class Revision:
    settings: Settings
    python: str
    # As the inventory had it or the default was; None for the operator's own interpreter.
    requested_version: str | None
    version: str
    software: list[str]
    grammar: Grammar
    flags: Flags
    key_names: list[str]
    command: list[str]
    user: str
    cache: str
    # Ours, in the unit; and the operator's, in a file that only root can read.
    base_env: dict[str, str]
    env: dict[str, str]
    directives: list[list[str]]
    gpus: list[str]
    share_gpus: bool
    # Parsers that `auto` chose, by flag.
    chosen: dict[str, str]
    # Snapshot folders, by "id@revision".
    downloads: dict[str, str]
    # Of what the revision cannot restore, by path.
    fingerprints: dict[str, str]
    # The inventory's entry, without keys.
    entry: dict[str, Any]
    # For a hand-written unit: its files, and how to stop and start it safely.
    original: dict[str, Any] | None = None
    number: int = 0
    # A variant of `compare`: whatever follows it takes its place in the history.
    trial: bool = False
    verified_at: float | None = None
    # What the last verification asked for, and found.
    expect: dict[str, Any] = field(default_factory=dict)
    checks: list[dict[str, Any]] = field(default_factory=list)

    @property
    def host(self) -> str:
        return self.flags["host"][0]

    @property
    def port(self) -> int:
        return int(self.flags["port"][0])

    @property
    def url(self) -> str:
        return self.url_at(self.port)

    def url_at(self, port: int) -> str:
        return endpoint.url(self.host, port, "https" if "ssl-certfile" in self.flags else "http")

    @property
    def private_flags(self) -> Flags:
        return private(self.flags)

    @property
    def models(self) -> list[str]:
        return [self.flags[name][0] for name in MODEL_FLAGS if self.flags.get(name)]

    @property
    def identity(self) -> str:
        """Equal for two attempts at the same thing. Repairing a model or an own interpreter makes a new one."""
        return digest([self.settings, self.fingerprints])

    def attempt(self, policy: Policy) -> str:
        """A start that failed may succeed with more patience, or with less expected of it."""
        return digest([self.identity, policy.stall_timeout, policy.expect])

    def altered_paths(self) -> list[str]:
        return [path for path, recorded in self.fingerprints.items() if fingerprint(path) != recorded]


def private(flags: Flags) -> Flags:
    """Those with a secret in a URL or JSON value. They stay off the command line but, unlike keys, roll back."""
    return {name: words for name, words in flags.items() if any(map(holds_secret, words))}
