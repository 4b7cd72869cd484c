# SPDX-License-Identifier: GPL-3.0-or-later
"""The target's own SGLang and systemd judge a change while the old server serves."""

from __future__ import annotations

import os
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from .. import _files, _records
from .._digest import digest
from .._errors import Refused, about
from .._host import accounts
from .._plan import decide
from .._plan.change import Change
from .._report import Report
from .._runtime import toolkit
from .._service import defaults, settings, unit_text
from .._service.revision import Revision
from .._service.slots import Slot
from .._service.store import Prepared, prepared_path
from .._sglang import command as sglang
from .._sglang import files
from .._sglang.flags import argv
from .._sglang.validation import Installation, Validation
from .._systemd import control
from . import build_revision, hardware, parser_trial

_GOOD_FOR_SECONDS = 900


@dataclass
class Validator:
    """It gives each change its revision at once. SGLang's verdict takes longer, and is awaited later."""

    report: Report
    cleanup: ExitStack
    check_mode: bool
    _verdicts: dict[str, Validation] = field(default_factory=dict)

    def validate(self, change: Change, *, recall: bool) -> Change:
        """With `recall`, a recent validation of the very same change counts."""
        # Each import of SGLang takes a gigabyte, so they take turns.
        self.require_acceptance()
        with about(change.name):
            if change.revision:
                return self._revalidate(change, change.revision)
            return (None if self.check_mode else _recalled(change, recall)) or self._validate(change)

    def require_acceptance(self, *, wait: bool = True) -> None:
        for name, validation in self._verdicts.items():
            if wait or validation.finished():
                with about(name):
                    validation.require_acceptance()

    def _validate(self, change: Change) -> Change:
        service, python, recipe = change.service, change.python, change.recipe
        has_served = change.live and change.live.python == python
        if self.check_mode and (not os.path.exists(python) or (recipe and not has_served and toolkit.is_due(recipe))):
            return replace(change, validated="not validated: the runtime is not built yet")
        self.report.enter(change.name, "validate", "asking SGLang's own parser")
        cache = defaults.cache(service, python)
        env = defaults.environment(service, python, cache) | service.env
        validation = self._begin(change, python, defaults.user(service), env, str(cache))
        installation = _known_installation(change) or validation.installation
        change, revision = build_revision.build(change, installation, self.report)
        self.report.redact.add(word for words in change.keys.values() for word in words)
        change = _reread_old(change, revision)
        return self._submit(validation, change, revision) if change.action.starts_server else change

    def _revalidate(self, change: Change, revision: Revision) -> Change:
        self.report.enter(change.name, "validate", f"revision {revision.number}")
        needed = [path for path in (revision.python, *sglang.models(revision.flags)) if path.startswith("/")]
        if missing := [path for path in needed if not os.path.exists(path)]:
            raise Refused(f"revision {revision.number} needs {missing[0]}, which is gone")
        if change.keys and not revision.key_names:
            revision = build_revision.with_key_filter(change.name, revision, self.report)
        env = revision.base_env | revision.env
        return self._submit(self._begin(change, revision.python, revision.user, env, revision.cache), change, revision)

    def _begin(self, change: Change, python: str, user: str, env: dict[str, str], cache: str) -> Validation:
        folder = cache
        if self.check_mode or not os.path.isdir(cache):
            # Importing SGLang writes caches, and check mode may leave nothing.
            user = user if accounts.find(user) else "nobody"
            folder = self.cleanup.enter_context(tempfile.TemporaryDirectory())
            accounts.own_folder(Path(folder), user)
            moved = {name: value.replace(cache, folder) for name, value in env.items() if name != "PYTHONPYCACHEPREFIX"}
            env = {**env, **moved, "PYTHONDONTWRITEBYTECODE": "1", "XDG_CACHE_HOME": folder, "TMPDIR": folder}
        chosen_folders = [each.value for each in change.service.directives if each.key == "WorkingDirectory"]
        cwd = next(filter(os.path.isdir, reversed(chosen_folders)), folder)
        granted = [each.value for each in change.service.directives if each.key in ("Group", "SupplementaryGroups")]
        groups: list[str | int] = [*accounts.gpu_groups(), *accounts.group_ids(" ".join(granted).split())]
        identity = {"cwd": cwd, **accounts.acting_as(user, env, groups)}
        validation = Validation(python, **identity)
        self.cleanup.callback(validation.close)
        hardware.require_cuda(change, python, self.report, **identity)
        return validation

    def _submit(self, validation: Validation, change: Change, revision: Revision) -> Change:
        models = sglang.models(revision.flags)
        local = [model for model in models if model.startswith("/")]
        if missing := [model for model in local if not os.path.exists(model)]:
            raise Refused(f"the model {missing[0]} does not exist on this host")
        review, readable = hardware.require_fit(revision, change), [*local, *self._files_named(revision)]
        for warning in review.warnings:
            self.report.warn(f"{change.name}: {warning}")
        parser_trial.require_fitting(change, revision, self.report)
        validation.submit(argv(revision.flags | change.keys, revision.grammar), readable, resolve=local == models)
        self._verdicts[change.name] = validation
        slot = Slot(change.name, "a", change.store.adopted)
        for name, text in {slot.unit: slot.text(revision), **unit_text.companions(change.name, revision)}.items():
            control.verify(name, text)
        how_far = "validated" if local == models else "flags validated; the model is not downloaded"
        if review.kv_tokens is not None:
            how_far += f"; about {round(review.kv_tokens, -3):,} tokens will fit in the KV pool"
        return replace(change, revision=revision, validated=how_far)

    def _files_named(self, revision: Revision) -> list[str]:
        named = files.named(revision.flags)
        for flag, path in named:
            # A hook of the operator's may be what makes it.
            if not (os.path.lexists(path) or revision.own_hooks):
                raise Refused(f"--{flag} names {path}, which does not exist on this host")
        return [path for _flag, path in named if os.path.lexists(path)]


def remember(change: Change) -> None:
    if change.revision and change.action.starts_server:
        _records.write(prepared_path(change.name), Prepared(_subject(change), change.revision))


def _subject(change: Change) -> str:
    return digest(_records.encode([change.service, change.store]))


def _recalled(change: Change, wanted: bool) -> Change | None:
    """Use up what `remember` has left, and return the change with it if it still holds."""
    path = prepared_path(change.name)
    note = _records.read(Prepared, path)
    if not note:
        return None
    revision, is_recent = note.revision, time.time() - path.stat().st_mtime <= _GOOD_FOR_SECONDS
    _files.remove(path)
    if not (wanted and is_recent and note.of == _subject(change)):
        return None
    if revision.altered_paths() or revision.moved_links() or not os.path.exists(revision.python):
        return None
    # The GPUs or the model may have changed meanwhile. The warnings have been given already.
    hardware.require_fit(revision, change)
    config = settings.interpret(change.service, revision.python, revision.grammar, revision.chosen)
    return _reread_old(replace(change, config=config, revision=revision, validated="validated"), revision)


def _known_installation(change: Change) -> Installation | None:
    """Return the live revision's installation, if the change runs on the very same software."""
    old, live = change.old, change.live
    if not (old and live and live.grammar) or (live.python, live.env) != (change.python, change.service.env):
        return None
    if not os.path.exists(live.python) or set(old.altered_paths) & set(live.software):
        return None
    return Installation(live.version, live.software, live.grammar)


def _reread_old(change: Change, new: Revision) -> Change:
    """Decide again once the grammar of an unrecorded unit's SGLang is known, since its flags may be only respelt."""
    old = change.old
    if not old or not old.unrecorded or old.live.python != new.python:
        return change
    reread = settings.interpret(old.unrecorded, new.python, new.grammar, {}).settings
    live = replace(old.live, settings=reread, grammar=new.grammar, version=new.version)
    return decide.converge(replace(change, old=replace(old, live=live)))
