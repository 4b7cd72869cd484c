# SPDX-License-Identifier: GPL-3.0-or-later
"""A revision holds all that is needed to start one configuration again, whatever later releases default to."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .._checks.outcome import Fingerprint, Outcome
from .._digest import digest, fingerprint
from .._sglang import command as sglang
from .._sglang import exposure
from .._sglang.flags import Flags, Grammar
from .._systemd.syntax import Directive
from .service import Policy
from .settings import MODEL, Settings


@dataclass(frozen=True)
class SavedFile:
    link: str | None = None
    text: str = ""
    mode: int = 0o644

    @classmethod
    def of(cls, path: Path) -> SavedFile | None:
        if path.is_symlink():
            return cls(link=os.readlink(path))
        return cls(text=os.fsdecode(path.read_bytes()), mode=path.stat().st_mode & 0o777) if path.exists() else None


@dataclass(frozen=True)
class HandWritten:
    """This is what it takes to put a hand-written unit back, and to stop and start it safely."""

    # None stands for a file that did not exist.
    files: dict[str, SavedFile | None]
    # A script stands between systemd and the server.
    wrapped: bool
    # These lines are left of each hook that kills by name.
    harmless: dict[str, list[str]]


def _keep_the_committed_speed(data: dict[str, Any]) -> dict[str, Any]:
    speed = next((check["value"] for check in data["checks"] if check["name"] == "speed"), None)
    hand_written = data.pop("original")
    return {**data, "hand_written": hand_written, "committed_speed": speed}


@dataclass(frozen=True)
class Revision:
    MIGRATIONS = (_keep_the_committed_speed,)

    number: int
    settings: Settings
    python: str
    version: str
    software: list[str]
    grammar: Grammar
    flags: Flags
    key_names: list[str]
    command: list[str]
    user: str
    cache: str
    # Our variables stand in the unit, and the operator's in a file that only root can read.
    base_env: dict[str, str]
    env: dict[str, str]
    directives: list[Directive]
    gpus: list[str]
    share_gpus: bool
    # Snapshot folders are listed by "id@revision".
    downloads: dict[str, str]
    # What the revision cannot restore is fingerprinted, by path.
    fingerprints: dict[str, str]
    # The inventory's entry is kept without its keys.
    entry: dict[str, Any]
    # The operator's own interpreter has none.
    requested_version: str | None = None
    # A model that is named through a link is loaded from where the link led, so that a rollback still finds it.
    links: dict[str, str] = field(default_factory=dict)
    # A run of a playbook gives the same mark to the revisions that it makes on all its hosts.
    made_at: float | None = None
    made_by: str = ""
    # `auto` chose these parsers, by flag.
    chosen: dict[str, str] = field(default_factory=dict)
    # Further units go with the server, each under the end of its name, such as watcher.service.
    companions: dict[str, list[Directive]] = field(default_factory=dict)
    hand_written: HandWritten | None = None
    # Whatever follows a variant of `compare` takes its place in the history.
    trial: bool = False
    # These four describe the latest verification.
    verified_at: float | None = None
    expect: dict[str, Any] = field(default_factory=dict)
    checks: list[Outcome] = field(default_factory=list)
    verified_pid: int | None = None
    # Its successor is held to these, from its commit.
    committed: list[Outcome] = field(default_factory=list)
    behaviour: Fingerprint | None = None
    shape: str = ""
    committed_speed: float | None = None

    @property
    def host(self) -> str:
        return sglang.address(self.flags)[0]

    @property
    def port(self) -> int:
        return sglang.address(self.flags)[1]

    @property
    def url(self) -> str:
        return sglang.url(self.flags, self.host, self.port)

    @property
    def model(self) -> str:
        """Return the model as the inventory named it."""
        return self.settings[MODEL]

    @property
    def open_because(self) -> str | None:
        """Say why other hosts may reach more of it than its API."""
        if "firewall" in self.settings:
            return "it has firewall: false"
        flag = exposure.flag_for_peers(self.flags)
        return flag and f"--{flag} needs other hosts to reach it"

    @property
    def own_hooks(self) -> list[str]:
        """Name the operator's directives that act at a start or stop, and may expect to have the host alone."""
        keys = [name.removeprefix("unit.") for name in self.settings if name.startswith("unit.")]
        return [key for key in keys if key.startswith(("ExecCondition", "ExecStart", "ExecStop", "RuntimeDirectory"))]

    @property
    def identity(self) -> str:
        """Two attempts at the same thing have one identity. Repairing a model or an own interpreter makes a new one."""
        return digest([self.settings, self.fingerprints])

    @property
    def outlived_its_checks(self) -> bool:
        return any((check.name, check.status) == ("same_process", "passed") for check in self.checks)

    @property
    def is_behind_script(self) -> bool:
        return bool(self.hand_written and self.hand_written.wrapped)

    @property
    def kills_by_name(self) -> bool:
        return bool(self.hand_written and self.hand_written.harmless)

    @property
    def kills_to_start(self) -> bool:
        return bool(self.hand_written and "ExecStart" in self.hand_written.harmless)

    def harmless_hooks(self) -> list[Directive]:
        """Return the directives that take the kill-by-name lines out of the unit's hooks."""
        hooks = self.hand_written.harmless if self.hand_written else {}
        around = [hook for hook in hooks if hook not in ("ExecStart", "ExecStop")]
        return [Directive("Service", hook, line) for hook in around for line in ("", *hooks[hook])]

    def under(self, policy: Policy) -> Revision:
        """Return the revision with the part of the policy that stands in its unit."""
        timeout = Directive("Service", "TimeoutStopSec", str(policy.drain_timeout))
        return replace(self, directives=[timeout if each.key == timeout.key else each for each in self.directives])

    def attempt(self, policy: Policy) -> str:
        """Identify one attempt, since a failed start may succeed with more patience or with less expected of it."""
        return digest([self.identity, policy.stall_timeout, policy.expect])

    def altered_paths(self) -> list[str]:
        return [path for path, recorded in self.fingerprints.items() if fingerprint(path) != recorded]

    def moved_links(self) -> list[str]:
        return [path for path, target in self.links.items() if os.path.realpath(path) != target]
