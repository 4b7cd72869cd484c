# SPDX-License-Identifier: GPL-3.0-or-later
"""Building a runtime with uv, beside those in use."""

from __future__ import annotations

import os

from .. import _files, _paths
from .._errors import Failure, Refused
from .._host import packages
from .._jobs.report import Report
from .recipe import MANIFESTS, Recipe
from .resolution import install_requirements
from .uv import Uv

_FORMAT = 1
# What SGLang has wheels for. Ubuntu 22.04 offers a release candidate of 3.11.0, which torch cannot use.
_PYTHONS = ">=3.11.1,<3.14"


def ensure(recipe: Recipe, report: Report) -> bool:
    """Returns whether it had to be built."""
    if recipe.built():
        return False
    # The gateway's installation may be at work too, or another container that shares the folder.
    with _files.locked(_paths.SOFTWARE):
        return not recipe.built() and _build(recipe, report)


def _build(recipe: Recipe, report: Report) -> bool:
    packages.ensure([*recipe.system_packages, *(["git"] if recipe.git else [])], report)
    report.say(f"building the runtime {recipe.name}")
    uv = Uv(recipe, report)
    # After an upgrade of the host's Python, a server may still run on the packages built for the old one.
    leftovers = [] if any(recipe.folder.glob(MANIFESTS)) else [recipe.folder]
    for folder in leftovers:
        _files.remove(folder)
    try:
        _make_environment(uv, recipe)
        install_requirements(uv, recipe, report)
        installed = uv.run("pip", "freeze", "--python", recipe.python).splitlines()
        os.sync()
        _files.write_record(recipe.manifest, _FORMAT, {"installed": installed})
    except BaseException:
        for folder in leftovers:
            _files.remove(folder)
        raise
    return True


def _make_environment(uv: Uv, recipe: Recipe) -> None:
    python = recipe.python_version or _PYTHONS
    try:
        uv.run("venv", "--no-project", "--allow-existing", "--python", python, str(recipe.folder))
    except Failure as failure:
        raise Refused(
            f"no environment with Python {python} could be made. If the host has none and cannot download one, install "
            f"one with its headers in /usr/local/bin, or set UV_PYTHON_INSTALL_MIRROR in the environment. {failure}"
        ) from failure
