# SPDX-License-Identifier: GPL-3.0-or-later
"""One runtime is built or removed on request, apart from any rollout."""

from __future__ import annotations

from typing import Any

from .._errors import Refused
from .._jobs import launch, worker
from .._jobs.job import Job
from .._report import Report
from .._runtime import build, prune, toolkit
from .._runtime.recipe import DEFAULT_VERSION, Recipe, parse_version
from .._service.store import interpreters_in_use


def answer(options: dict[str, Any], report: Report, *, check_mode: bool) -> object:
    def at_once() -> dict[str, Any] | None:
        return _provide(options, report, check_mode=True) if check_mode else None

    return launch.answer(__name__, options, at_once, check_mode=check_mode)


def main(step: str, job: str) -> None:
    worker.run_step(step, Job(job), _provide)


def _provide(options: dict[str, Any], report: Report, *, check_mode: bool = False) -> dict[str, Any]:
    recipe = Recipe.of(parse_version(options["version"] or DEFAULT_VERSION), options)
    report.enter(recipe.name, "fetch", f"making it {options['state']}")
    built, removed = False, []
    if options["state"] == "absent":
        removed = prune.prune(interpreters_in_use(), only=recipe.folder, check_mode=check_mode)
        if recipe.folder.exists() and not removed:
            hosts = recipe.folder / build.USERS
            raise Refused(f"the runtime {recipe.name} is needed by a server, for a rollback, or by a host in {hosts}")
    else:
        built = not recipe.built() or toolkit.is_due(recipe)
        if not check_mode:
            built = any([build.ensure(recipe, report), toolkit.ensure(recipe, report)])
            prune.reserve(recipe)
        if options["prune"]:
            removed = prune.prune([*interpreters_in_use(), recipe.python], check_mode=check_mode)
    return {"changed": built or bool(removed), "name": recipe.name, "python": recipe.python, "removed": removed}
