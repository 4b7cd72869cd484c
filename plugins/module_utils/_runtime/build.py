# SPDX-License-Identifier: GPL-3.0-or-later
"""A runtime is built with uv, beside those in use."""

from __future__ import annotations

import os
from pathlib import Path

from .. import _files, _paths, _records
from .._digest import digest
from .._errors import Failure, Refused
from .._host import packages
from .._report import Report
from .recipe import MANIFESTS, Recipe
from .resolution import install_requirements
from .uv import Uv

# Containers may share the runtimes, so each runtime lists in this folder the hosts that use it.
USERS = ".users"
# SGLang has wheels for these. Ubuntu 22.04 offers a release candidate of 3.11.0, which torch cannot use.
_PYTHONS = ">=3.11.1,<3.14"


def ensure(recipe: Recipe, report: Report) -> bool:
    """Build the runtime unless it is there, mark it as used by this host, and return whether it had to be built."""
    mark = mark_in(recipe.folder)
    if recipe.built() and (mark.exists() or not (mark.parent.is_dir() and os.access(mark.parent, os.W_OK))):
        return False
    # The gateway's installation may be at work too, or another container that shares the folder.
    with _files.locked(_paths.SOFTWARE):
        missing = not recipe.built()
        if missing:
            _build(recipe, report)
        if mark.parent.is_dir():
            mark.touch()
    return missing


def mark_in(runtime: Path) -> Path:
    """Return this host's entry among a runtime's users. Clones of a container share its machine id."""
    machine = Path("/etc/machine-id").read_text(encoding="ascii") if os.path.exists("/etc/machine-id") else ""
    return runtime / USERS / f"{os.uname().nodename}-{digest(machine)}"


def _build(recipe: Recipe, report: Report) -> None:
    packages.ensure([*recipe.system_packages, *(["git"] if recipe.git else [])], report)
    report.say(f"building the runtime {recipe.name}")
    uv = Uv(recipe, report)
    # After an upgrade of the host's Python, a server may still run on the packages built for the old one.
    is_new = not any(recipe.folder.glob(MANIFESTS))
    if is_new:
        _files.remove(recipe.folder)
    try:
        _make_environment(uv, recipe)
        install_requirements(uv, recipe, report)
        installed = uv.run("pip", "freeze", "--python", recipe.python).splitlines()
        if is_new:
            (recipe.folder / USERS).mkdir()
        os.sync()
        _records.write(recipe.manifest, {"installed": installed})
    except BaseException:
        if is_new:
            _files.remove(recipe.folder)
        raise


def _make_environment(uv: Uv, recipe: Recipe) -> None:
    python = recipe.python_version or _PYTHONS
    try:
        uv.run("venv", "--no-project", "--allow-existing", "--python", python, str(recipe.folder))
    except Failure as failure:
        raise Refused(
            f"no environment with Python {python} could be made. If the host has none and cannot download one, install "
            f"one with its headers in /usr/local/bin, or set UV_PYTHON_INSTALL_MIRROR in the environment. {failure}"
        ) from failure
