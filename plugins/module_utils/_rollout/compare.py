# SPDX-License-Identifier: GPL-3.0-or-later
"""What has to happen to each service, and why. Imports no SGLang and writes nothing."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from .._engine.flags import Flags
from .._errors import Refused
from .._runtime.recipe import DEFAULT_VERSION, Recipe
from .._secrets import HIDDEN
from . import settings
from .deployment import Deployment
from .original_slot import ORIGINAL, OriginalSlot, kills_to_start
from .parsers import kept_choices
from .revision import Revision
from .service import Service
from .settings import Meaning
from .store import Store


@dataclass
class Change:
    service: Service
    store: Store
    old: Deployment | None
    # none, start, restart, rollback, stop, remove or relink
    action: str
    reasons: list[str] = field(default_factory=list)
    # The best reading of the inventory so far; exact once `revision` is set.
    meaning: Meaning | None = None
    revision: Revision | None = None
    validated: str = "not validated"
    # What the handover measured.
    findings: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.service.name

    @property
    def starts(self) -> bool:
        return self.action in ("start", "restart", "rollback")

    @property
    def live(self) -> Revision | None:
        return self.old.live if self.old else None

    @property
    def keys(self) -> Flags:
        return self.meaning.keys if self.meaning else {}

    def replaced_keys(self) -> Flags:
        before = self.old.keys if self.old else {}
        return {name: words for name, words in self.keys.items() if before.get(name, words) != words}


def recipe_of(service: Service, live: Revision | None) -> Recipe | None:
    """None for the operator's own interpreter. A version that was left out stays what it was."""
    version = service.version or (live and live.requested_version) or DEFAULT_VERSION
    return None if service.python else Recipe.of(version, service.runtime)


def python_of(service: Service, live: Revision | None) -> str:
    recipe = recipe_of(service, live)
    return recipe.python if recipe else str(service.python)


def compare(service: Service, store: Store, old: Deployment | None) -> Change:
    change = Change(service, store, old, "none")
    if service.state == "absent":
        change.action = "remove" if store.folder.exists() or (old and old.status.up) else "none"
    elif service.state == "stopped":
        change.action = "stop" if old and (old.status.up or not old.slot.is_the_service(at_boot=False)) else "none"
    else:
        change.meaning = _first_reading(service, change.live)
        change.reasons = reasons_for(change, change.meaning)
        if change.reasons:
            change.action = "restart" if old and old.status.up else "start"
        elif old and not old.slot.is_the_service(at_boot=True):
            change.action, change.reasons = "relink", ["it would not start at boot"]
    return change


def roll_back(service: Service, store: Store, old: Deployment | None) -> Change:
    if not old or len(store.history) < 2:
        raise Refused("there is no earlier good revision to roll back to")
    target = store.revision(store.history[-2])
    # Today's keys, even for a revision that had none: going back must not open the server.
    keys = {name: store.keys[name] for name in (*target.key_names, *old.live.key_names)}
    target.settings |= {f"--{name}": HIDDEN for name in keys}
    reason = f"rollback from revision {old.live.number} to {target.number}"
    if target.original and keys != OriginalSlot(service.name, ORIGINAL, store.adopted).keys():
        target.original, reason = None, f"{reason}, in our own unit because the hand-written one has a replaced key"
    if kills_to_start(target) and not service.policy.allow_kill_by_name:
        target.original, reason = None, f"{reason}, in our own unit because the hand-written one kills by name"
    return Change(service, store, old, "rollback", [reason], Meaning(target.flags, keys, target.settings), target)


def end_trial(service: Service, store: Store, old: Deployment) -> Change:
    """Back to the very revision that `compare` found, unless the inventory has moved on."""
    back = roll_back(service, store, old)
    wanted = _first_reading(service, back.revision)
    if back.revision and wanted.settings == back.revision.settings and wanted.keys == back.keys:
        return replace(back, reasons=["the comparison is over"])
    change = compare(service, store, old)
    return change if change.starts else replace(change, action="restart", reasons=["it runs only as a trial"])


def _first_reading(service: Service, live: Revision | None) -> Meaning:
    python = python_of(service, live)
    # A parser that has yet to be chosen reads as "auto", which differs from any that runs.
    chosen = kept_choices(service, live)
    try:
        return settings.interpret(service, python, live.grammar if live else {}, chosen)
    except Refused:
        # Another runtime has another grammar, which validation will ask for.
        if live and live.python != python:
            return settings.interpret(service, python, {}, chosen)
        raise


def reasons_for(change: Change, wanted: Meaning) -> list[str]:
    old = change.old
    if not old:
        return ["it is not deployed yet"]
    differing = [
        *settings.differing(old.live.settings, wanted.settings),
        *(f"--{key}" for key in change.replaced_keys()),
    ]
    reasons = [f"{name} changes" for name in differing]
    if not old.observed and not old.slot.path.exists():
        reasons.append("its unit is missing")
    if (recipe := recipe_of(change.service, old.live)) and recipe.python == old.live.python and not recipe.built():
        reasons.append("its runtime has to be built again")
    if old.status.state != "active":
        reasons.append("it is not running")
    elif not old.runs_its_revision():
        reasons.append("the running process has other arguments")
    if change.service.state == "restarted":
        reasons.append("a restart was asked for")
    return reasons
