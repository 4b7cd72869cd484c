# SPDX-License-Identifier: GPL-3.0-or-later
"""Removing runtimes that nothing needs."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from .. import _files
from .._host import processes
from .recipe import MANIFESTS, RUNTIMES, Recipe
from .uv import DOWNLOADS

# Names the runtime last built ahead of its rollout.
_RESERVED = RUNTIMES / ".reserved"


def reserve(recipe: Recipe) -> None:
    _files.link(_RESERVED, recipe.name)


def reserved() -> list[str]:
    return [f"{RUNTIMES / _RESERVED.readlink()}/bin/python"] if _RESERVED.is_symlink() else []


def unused(interpreters: Collection[str]) -> list[Path]:
    """Runtimes other than those of `interpreters` and any that a process runs from."""
    spare = [folder for folder in sorted(RUNTIMES.glob("[!.]*")) if not _any_inside(interpreters, folder)]
    programs = [word for pid in processes.all_pids() for word in processes.command_line(pid)[:1]] if spare else []
    return [folder for folder in spare if not _any_inside(programs, folder)]


def remove(folders: Collection[Path]) -> None:
    for folder in folders:
        # First, so that a half-removed runtime never looks whole.
        for manifest in folder.glob(MANIFESTS):
            _files.remove(manifest)
        _files.remove(folder)
    if folders:
        # Its hard links would keep the space taken.
        _files.remove(DOWNLOADS)


def _any_inside(paths: Collection[str], folder: Path) -> bool:
    return any(path.startswith(f"{folder}/") for path in paths)
