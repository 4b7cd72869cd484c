# SPDX-License-Identifier: GPL-3.0-or-later
"""A hand-written unit as the revision that serves, and that a rollback returns to."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from .. import _paths
from .._engine.validation import Installation
from .._host import accounts
from .._models import download
from .._models.repository import Repository
from .._rollout import compose, fetch, service, settings
from .._rollout.deployment import Deployment
from .._rollout.original_slot import ORIGINAL, OriginalSlot
from .._rollout.service import Service
from .._rollout.store import Store
from .._systemd import control
from . import carrying, hazards, installed
from .observation import Observation


def deployment_of(seen: Observation, name: str) -> Deployment:
    """Looked at anew in every run, and stored only by the first real change."""
    store = Store.load(name)
    running = service.parse({**seen.entry, "name": name, "state": "started"}, {})
    python = str(running.python)
    meaning = settings.interpret(running, python, {}, {})
    software = installed.package(python, running.env)
    installation = Installation(installed.version(software), [str(software)] if software else [], {})
    revision = compose.assemble(running, meaning, installation, _snapshots(running), number=1, filter_log=False)
    revision.original = _record(seen)
    store.adopted, store.history, store.last_number = seen.configuration.unit, [1], max(1, store.last_number)
    slot = OriginalSlot(name, ORIGINAL, store.adopted)
    return Deployment(store, revision, slot, control.status(slot.unit), meaning.keys, running)


def _snapshots(running: Service) -> dict[tuple[str, str | None], str]:
    """What it has loaded from its user's cache, so that a first change does not fetch a newer model."""
    account = accounts.find(str(running.user))
    cache = download.cache_of({"HOME": account.pw_dir if account else "/", **running.env})
    found = {
        model: Repository(cache, model[0], foreign=True).unrecorded_snapshot(model[1] or "main")
        for model in fetch.hub_models(running)
    }
    return {model: str(folder) for model, folder in found.items() if folder}


def _record(seen: Observation) -> dict[str, Any]:
    configuration = seen.configuration
    places = [_paths.UNITS / configuration.unit, _paths.UNITS / "multi-user.target.wants" / configuration.unit]
    killing = hazards.killing_hooks(configuration)
    return {
        "files": {str(path): _contents(path) for path in [*places, *map(Path, configuration.files[1:])]},
        "wrapped": seen.pid != control.status(configuration.unit).main_pid,
        # What is left of each hook that kills by name.
        "harmless": {hook: carrying.commands(configuration, hook) for hook in killing},
    }


def _contents(path: Path) -> dict[str, Any] | None:
    if path.is_symlink():
        return {"link": os.readlink(path)}
    return {"text": os.fsdecode(path.read_bytes()), "mode": path.stat().st_mode & 0o777} if path.exists() else None
