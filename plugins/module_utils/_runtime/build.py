# SPDX-License-Identifier: GPL-3.0-or-later
"""Building a runtime with uv, beside those in use."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence

from .. import _files, _paths
from .._commands import run
from .._errors import Refused
from .._host import packages
from .._jobs.report import Report
from .._jobs.watch import run_with_progress
from .recipe import MANIFESTS, Recipe

_FORMAT = 1
_OWN_UV = _paths.SOFTWARE / "uv"
DOWNLOADS = _paths.SOFTWARE / "downloads"


def ensure(recipe: Recipe, report: Report) -> bool:
    """Returns whether it had to be built."""
    if recipe.built():
        return False
    # The gateway's installation may be at work too, or another container that shares the folder.
    with _files.locked(_paths.SOFTWARE):
        return not recipe.built() and _build(recipe, report)


def _build(recipe: Recipe, report: Report) -> bool:
    if recipe.wheelhouse and not os.path.isdir(recipe.wheelhouse):
        raise Refused(f"the wheel folder {recipe.wheelhouse} does not exist on this host")
    packages.ensure([*recipe.system_packages, *(["git"] if recipe.git else [])], report)
    report.say(f"building the runtime {recipe.name}")
    uv = _uv(recipe)
    env = _uv_environment(recipe)
    # After an upgrade of the host's Python, a server may still run on the packages built for the old one.
    leftovers = [] if any(recipe.folder.glob(MANIFESTS)) else [recipe.folder]
    for folder in leftovers:
        _files.remove(folder)
    try:
        run(
            [uv, "venv", "--no-project", "--allow-existing", "--python", ">=3.11", str(recipe.folder)], env=env, cwd="/"
        )
        # Bytecode now, since the service's user cannot write it later.
        options = ["--python", recipe.python, "--compile-bytecode", *(["--no-deps"] if recipe.no_deps else [])]
        # Or uv's cache would stand in for a wheel that was rebuilt under the same name.
        options += ["--refresh"] if recipe.wheelhouse else []
        install = [uv, "pip", "install", *options, *_wheelhouse_options(recipe), "--requirement", "-"]
        run_with_progress(install, report, "installing packages", "\n".join(recipe.requirements), env=env, cwd="/")
        installed = run([uv, "pip", "freeze", "--python", recipe.python], env=env, cwd="/").stdout.splitlines()
        os.sync()
        _files.write_record(recipe.manifest, _FORMAT, {"installed": installed})
    except BaseException:
        for folder in leftovers:
            _files.remove(folder)
        raise
    return True


def _uv(recipe: Recipe) -> str:
    if found := shutil.which("uv") or shutil.which("uv", path=_OWN_UV / "bin"):
        return found
    run([sys.executable, "-m", "venv", "--clear", str(_OWN_UV)])
    indexes = {"PIP_INDEX_URL": recipe.index_url, "PIP_EXTRA_INDEX_URL": " ".join(recipe.extra_index_urls)}
    install = [str(_OWN_UV / "bin/pip"), "install", "--no-cache-dir", *_wheelhouse_options(recipe), "uv"]
    run(install, env={**os.environ, **{name: value for name, value in indexes.items() if value}})
    return str(_OWN_UV / "bin/uv")


def _wheelhouse_options(recipe: Recipe) -> Sequence[str]:
    return ["--no-index", "--find-links", recipe.wheelhouse] if recipe.wheelhouse else []


def _uv_environment(recipe: Recipe) -> dict[str, str]:
    settings = {
        # Index URLs may hold credentials, so they stay off the command line.
        "UV_DEFAULT_INDEX": recipe.index_url,
        "UV_INDEX": " ".join(recipe.extra_index_urls),
        # On the runtimes' file system, so that they share their files by hard links.
        "UV_CACHE_DIR": str(DOWNLOADS),
        # An interpreter under /root would be out of the service's reach.
        "UV_PYTHON_INSTALL_DIR": str(_paths.SOFTWARE / "python"),
        "UV_PYTHON_PREFERENCE": "system",
        "UV_PYTHON_DOWNLOADS": "never" if recipe.wheelhouse else "automatic",
        "PATH": _paths.SYSTEM_PATH,
    }
    inherited = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    return {**inherited, **{name: value for name, value in settings.items() if value}}
