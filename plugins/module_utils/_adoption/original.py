# SPDX-License-Identifier: GPL-3.0-or-later
"""A hand-written unit is described as the revision that serves, and that a rollback returns to."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from .. import _paths
from .._host import accounts, processes
from .._models import download
from .._models.repository import Repository
from .._service import defaults, service, settings
from .._service.revision import HandWritten, SavedFile
from .._service.service import Service
from .._service.slots import HAND_WRITTEN, slot_of
from .._service.snapshot import Deployment, is_serving
from .._service.store import Store
from .._sglang import launch_line
from .._sglang.validation import Installation
from .._systemd import control
from . import directives, hazards
from .observation import Observation


def deployment_of(seen: Observation, name: str) -> Deployment:
    """The unit is looked at anew in every run, and stored only by the first real change."""
    unit, store = seen.configuration.unit, Store.load(name)
    running = service.parse({**seen.entry, "name": name, "state": "started"}, {})
    python, status = str(running.python), control.status(unit)
    config = settings.interpret(running, python, {}, {})
    installation = Installation(*launch_line.installed(python, running.env), grammar={})
    revision = defaults.new_revision(1, running, config, installation, _snapshots(running))
    slot, is_listening = slot_of(name, HAND_WRITTEN, unit), is_serving(status, revision.port)
    return Deployment(
        replace(store, adopted=unit, history=[1], last_number=max(1, store.last_number)),
        replace(revision, hand_written=_record(seen, status)),
        slot,
        status,
        config.keys,
        is_crashing=bool(status.restarts) and not is_listening,
        is_listening=is_listening,
        is_suspended=any(map(processes.is_suspended, status.pids())),
        enabled=bool(slot.boot_links()),
        held_back=store.held_back,
        unrecorded=running,
    )


def _snapshots(running: Service) -> defaults.Snapshots:
    """Find what it has loaded from its user's cache, so that a first change does not fetch a newer model."""
    account = accounts.find(str(running.user))
    cache = download.cache_of({"HOME": account.pw_dir if account else "/", **running.env})
    found = {
        model: Repository(cache, model[0], foreign=True).unrecorded_snapshot(model[1] or "main")
        for model in running.hub_models
    }
    return {model: str(folder) for model, folder in found.items() if folder}


def _record(seen: Observation, status: control.Status) -> HandWritten:
    configuration = seen.configuration
    places = [_paths.UNITS / configuration.unit, _paths.UNITS / "multi-user.target.wants" / configuration.unit]
    return HandWritten(
        files={str(path): SavedFile.of(path) for path in [*places, *map(Path, configuration.files[1:])]},
        wrapped=seen.pid != status.main_pid,
        harmless={hook: directives.commands(configuration, hook) for hook in hazards.killing_hooks(configuration)},
    )
