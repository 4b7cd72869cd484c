# SPDX-License-Identifier: GPL-3.0-or-later
"""Validating a change while the old server serves."""

from __future__ import annotations

import os
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from .. import _files, _paths
from .._digest import digest
from .._engine import flags as engine_flags
from .._engine.validation import Installation, Validation
from .._errors import Refused, about
from .._host import accounts
from .._jobs.report import Report
from .._runtime import toolkit
from .._systemd import control
from . import compose, defaults, fitness, readiness, settings
from .compare import Change, python_of, reasons_for, recipe_of
from .revision import Revision
from .slots import Slot
from .store import FORMAT

PREPARED = _paths.VOLATILE / "prepared"
_GOOD_FOR_SECONDS = 900


class Preparation:
    """Sets `change.revision`. SGLang's verdict on it takes longer, and can be awaited later."""

    def __init__(self, change: Change, report: Report, cleanup: ExitStack, *, check_mode: bool, anew: bool) -> None:
        self._change, self._report, self._cleanup, self._check_mode = change, report, cleanup, check_mode
        self._validation: Validation | None = None
        self._thorough = True
        with about(change.name):
            if change.action == "rollback" and change.revision:
                self._revalidate(change.revision)
            elif not self._recall(anew):
                self._validate()

    def require_acceptance(self, *, wait: bool = True) -> None:
        if self._validation and (wait or self._validation.finished()):
            with about(self._change.name):
                self._validation.require_acceptance()
            self._change.validated = "validated" if self._thorough else "flags validated; the model is not downloaded"

    def remember(self) -> None:
        """So that the run's second step need not import SGLang again."""
        if self._change.revision:
            _files.write_record(self._note, FORMAT, {"of": self._subject, "revision": asdict(self._change.revision)})

    @property
    def _note(self) -> Path:
        return PREPARED / f"{self._change.name}.json"

    @property
    def _subject(self) -> str:
        return digest([asdict(self._change.service), asdict(self._change.store)])

    def _recall(self, anew: bool) -> bool:
        note = _files.read_record(self._note, FORMAT)
        if self._check_mode or not note:
            return False
        stale = anew or time.time() - self._note.stat().st_mtime > _GOOD_FOR_SECONDS
        _files.remove(self._note)
        revision = Revision(**note["revision"])
        if stale or note["of"] != self._subject or revision.altered_paths() or not os.path.exists(revision.python):
            return False
        # For its refusals: the GPUs or the model may have changed meanwhile. Its warnings have been given.
        fitness.warnings(revision)
        change = self._change
        change.meaning = settings.interpret(change.service, revision.python, revision.grammar, revision.chosen)
        change.revision, change.validated = revision, "validated"
        if change.old and revision.python == change.old.live.python:
            compose.restate(change.old, Installation(revision.version, revision.software, revision.grammar))
        return True

    def _validate(self) -> None:
        change, service = self._change, self._change.service
        python = python_of(service, change.live)
        recipe = recipe_of(service, change.live)
        has_served = change.live and change.live.python == python
        if self._check_mode and (not os.path.exists(python) or (recipe and not has_served and toolkit.is_due(recipe))):
            change.validated = "not validated: the runtime is not built yet"
            return
        self._report.enter(change.name, "validate", "asking SGLang's own parser")
        cache = defaults.cache(service, python)
        env = {**defaults.environment(service, python, cache), **service.env}
        validation = self._begin(python, defaults.user(service), env, str(cache))
        installation = compose.known_installation(change) or validation.installation
        change.revision = compose.compose(change, installation, self._report)
        if change.old and change.old.observed and change.meaning and python == change.old.live.python:
            compose.restate(change.old, installation)
            change.reasons = reasons_for(change, change.meaning)
        if change.reasons:
            self._submit(validation, change.revision)
        else:
            # It was only spelt differently.
            change.action, change.revision, self._validation = "none", None, None

    def _revalidate(self, revision: Revision) -> None:
        self._report.enter(self._change.name, "validate", f"revision {revision.number}")
        needed = [path for path in (revision.python, *revision.models) if path.startswith("/")]
        if missing := [path for path in needed if not os.path.exists(path)]:
            raise Refused(f"revision {revision.number} needs {missing[0]}, which is gone")
        gains_key = self._change.keys and not revision.key_names
        if gains_key and compose.must_and_can_filter_log(self._change.name, revision.version, self._report):
            revision.directives.append(defaults.LOG_FILTER)
        env = {**revision.base_env, **revision.env}
        self._submit(self._begin(revision.python, revision.user, env, revision.cache), revision)

    def _begin(self, python: str, user: str, env: dict[str, str], cache: str) -> Validation:
        folder = cache
        if self._check_mode or not os.path.isdir(cache):
            # Importing SGLang writes caches, and check mode may leave nothing.
            user = user if accounts.find(user) else "nobody"
            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory())
            accounts.own_folder(Path(folder), user)
            moved = {name: value.replace(cache, folder) for name, value in env.items() if name != "PYTHONPYCACHEPREFIX"}
            env = {**env, **moved, "PYTHONDONTWRITEBYTECODE": "1", "XDG_CACHE_HOME": folder, "TMPDIR": folder}
        chosen_folder = [value for _section, key, value in self._change.service.directives if key == "WorkingDirectory"]
        cwd = next(filter(os.path.isdir, reversed(chosen_folder)), folder)
        identity = {"cwd": cwd, **accounts.acting_as(user, env, accounts.gpu_groups())}
        self._validation = Validation(python, **identity)
        self._cleanup.callback(self._validation.close)
        readiness.require_cuda(self._change, python, self._report, **identity)
        return self._validation

    def _submit(self, validation: Validation, revision: Revision) -> None:
        local = [model for model in revision.models if model.startswith("/")]
        if missing := [model for model in local if not os.path.exists(model)]:
            raise Refused(f"the model {missing[0]} does not exist on this host")
        self._thorough = local == revision.models
        argv = engine_flags.argv({**revision.flags, **self._change.keys}, revision.grammar)
        for warning in fitness.warnings(revision):
            self._report.warn(f"{self._change.name}: {warning}")
        validation.submit(argv, local, resolve=self._thorough)
        slot = Slot(self._change.name, "a", self._change.store.adopted)
        control.verify(slot.unit, slot.text(revision))


def prepared_interpreters() -> list[str]:
    notes = filter(None, (_files.read_record(path, FORMAT) for path in PREPARED.glob("*.json")))
    return [note["revision"]["python"] for note in notes]
