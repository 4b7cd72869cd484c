# SPDX-License-Identifier: GPL-3.0-or-later
"""uv is run with a recipe's sources of packages."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Sequence

from .. import _paths
from .._commands import run
from .._errors import Refused
from .._report import Report
from .recipe import Recipe

DOWNLOADS = _paths.SOFTWARE / "downloads"
_OWN = _paths.SOFTWARE / "uv"
# Earlier ones do not take the pre-releases that SGLang's dependencies ask for.
_OLDEST = (0, 12)


class Uv:
    def __init__(self, recipe: Recipe, report: Report) -> None:
        if recipe.wheelhouse and not os.path.isdir(recipe.wheelhouse):
            raise Refused(f"the wheel folder {recipe.wheelhouse} does not exist on this host")
        self._recipe, self._report = recipe, report
        self._sources = ["--no-index", "--find-links", recipe.wheelhouse] if recipe.wheelhouse else []
        self._program = self._find() or self._bootstrap()

    def run(self, *arguments: str) -> str:
        return run([self._program, *arguments], env=self._environment(), cwd="/").stdout

    def install(self, requirements: Sequence[str], options: Sequence[str], label: str) -> None:
        # Without this, uv's cache would stand in for a wheel that was rebuilt under the same name.
        refresh = ["--refresh"] if self._recipe.wheelhouse else []
        argv = [self._program, "pip", "install", "--python", self._recipe.python, *options, *refresh, *self._sources]
        stdin = "\n".join(requirements)
        self._report.run([*argv, "--requirement", "-"], lambda: label, stdin=stdin, env=self._environment(), cwd="/")
        # uv makes its lock files writable for all, so any user could fill the disk through one.
        for lock in (*_paths.SOFTWARE.glob("*/.lock"), *_paths.SOFTWARE.glob("*/*/.lock"), *DOWNLOADS.rglob("*.lock")):
            lock.chmod(0o644)

    def _find(self) -> str | None:
        candidates = filter(None, (shutil.which("uv"), shutil.which("uv", path=_OWN / "bin")))
        # A wheel folder has been resolved already, and may hold no uv.
        return next((each for each in candidates if self._recipe.wheelhouse or _version(each) >= _OLDEST), None)

    def _bootstrap(self) -> str:
        recipe = self._recipe
        run([sys.executable, "-m", "venv", "--clear", str(_OWN)])
        indexes = {"PIP_INDEX_URL": recipe.index_url, "PIP_EXTRA_INDEX_URL": " ".join(recipe.extra_index_urls)}
        install = [str(_OWN / "bin/pip"), "install", "--no-cache-dir", *self._sources, "uv"]
        run(install, env={**os.environ, **{name: value for name, value in indexes.items() if value}})
        return str(_OWN / "bin/uv")

    def _environment(self) -> dict[str, str]:
        recipe = self._recipe
        settings = {
            # Index URLs may hold credentials, so they stay off the command line.
            "UV_DEFAULT_INDEX": recipe.index_url,
            "UV_INDEX": " ".join(recipe.extra_index_urls),
            # The cache is on the runtimes' file system, so that they share their files by hard links.
            "UV_CACHE_DIR": str(DOWNLOADS),
            # An interpreter under /root would be out of the service's reach.
            "UV_PYTHON_INSTALL_DIR": str(_paths.SOFTWARE / "python"),
            "UV_PYTHON_PREFERENCE": "system",
            "UV_PYTHON_DOWNLOADS": "never" if recipe.wheelhouse else "automatic",
            "PATH": _paths.SYSTEM_PATH,
        }
        inherited = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
        return {**inherited, **{name: value for name, value in settings.items() if value}}


def _version(program: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", run([program, "--version"], check=False).stdout)[:2]))
