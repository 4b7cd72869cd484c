# SPDX-License-Identifier: GPL-3.0-or-later
"""The controller asks a host for an operation, and gets back the action taken on each service."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from .._checks.outcome import Outcome


class Operation(str, Enum):
    APPLY = "apply"
    PREPARE = "prepare"
    PREPARE_ROLLBACK = "prepare_rollback"
    ROLLBACK = "rollback"
    TRY = "try"
    VERIFY = "verify"


class Action(str, Enum):
    NONE = "none"
    START = "start"
    RESTART = "restart"
    ROLLBACK = "rollback"
    STOP = "stop"
    REMOVE = "remove"
    # These two leave the process alone. One makes it start at boot, and the other rewrites its unit.
    RELINK = "relink"
    UPDATE = "update"

    @property
    def starts_server(self) -> bool:
        return self in (Action.START, Action.RESTART, Action.ROLLBACK)

    @property
    def stops_server(self) -> bool:
        return self in (Action.RESTART, Action.ROLLBACK, Action.STOP, Action.REMOVE)

    @property
    def needs_handover(self) -> bool:
        return self.starts_server or self.stops_server


@dataclass(frozen=True)
class Request:
    services: list[dict[str, Any]]
    runtime: dict[str, Any] | None = None
    operation: Operation = Operation.APPLY
    only: list[str] = field(default_factory=list)
    force: bool = False
    # Edits by hand to these services are overwritten.
    overwrite: list[str] = field(default_factory=list)
    prune: bool = True
    run: str = ""


@dataclass(frozen=True)
class Offer:
    """A server offers the model of this name at this address."""

    host: str
    port: int
    model: str


@dataclass(frozen=True)
class Outlook:
    """A fleet plans a pending change by this."""

    before: Offer | None = None
    after: Offer | None = None
    is_sick: bool = False
    replaces_key: bool = False


@dataclass(frozen=True)
class Position:
    """A service has these settings now, and had those before its last change."""

    now: dict[str, str]
    earlier: dict[str, str] | None
    changed_at: float
    changed_by: str = ""


@dataclass(frozen=True)
class ServiceResult:
    name: str
    action: Action = Action.NONE
    done: bool = False
    reasons: list[str] = field(default_factory=list)
    validated: str | None = None
    revision: int | None = None
    version: str | None = None
    url: str | None = None
    checks: list[Outcome] = field(default_factory=list)
    phases: dict[str, float] = field(default_factory=dict)
    outage: float | None = None
    handover: str | None = None
    plain_because: str | None = None
    outlook: Outlook | None = None


@dataclass(frozen=True)
class Result:
    operation: Operation
    changed: bool
    failed: bool
    msg: str
    services: list[ServiceResult]
    pending: list[str]
    diff: list[dict[str, str]]
    # These concern services that were left alone. They fail a run, but only at its end.
    complaints: list[str]


@dataclass(frozen=True)
class RollbackResult(Result):
    """Whether a host has to go back at all depends on the others, so its objection is no failure yet."""

    objection: str
    positions: dict[str, Position]
