# SPDX-License-Identifier: GPL-3.0-or-later
"""Building or removing one runtime on request, apart from any rollout."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any

from .._errors import Refused
from .._jobs.report import Report
from . import build, prune, toolkit
from .recipe import DEFAULT_VERSION, Recipe, parse_version


def provide(
    request: Mapping[str, Any], in_use: Callable[[], Collection[str]], report: Report, *, check_mode: bool = False
) -> dict[str, Any]:
    recipe = Recipe.of(parse_version(request["version"] or DEFAULT_VERSION), request)
    if request["state"] == "absent":
        missing, spare = False, [recipe.folder] if recipe.folder.exists() else []
        if spare and recipe.folder not in prune.unused(in_use()):
            raise Refused(f"the runtime {recipe.name} is needed by a server, or for a rollback")
    else:
        missing = not recipe.built() or toolkit.is_due(recipe)
        spare = prune.unused([*in_use(), recipe.python]) if request["prune"] else []
    if not check_mode:
        report.enter(recipe.name, "fetch", f"making it {request['state']}")
        if request["state"] == "present":
            missing = any([build.ensure(recipe, report), toolkit.ensure(recipe, report)])
            prune.reserve(recipe)
        prune.remove(spare)
    removed = [folder.name for folder in spare]
    return {"changed": missing or bool(spare), "name": recipe.name, "python": recipe.python, "removed": removed}
