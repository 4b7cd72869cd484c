# SPDX-License-Identifier: GPL-3.0-or-later
"""Runtimes that nothing needs are removed."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from .. import _files, _paths
from .._host import processes
from .build import USERS, mark_in
from .recipe import MANIFESTS, RUNTIMES, Recipe
from .uv import DOWNLOADS

# This link names the runtime last built ahead of its rollout.
_RESERVED = RUNTIMES / ".reserved"


def reserve(recipe: Recipe) -> None:
    _files.link(_RESERVED, recipe.name)


def reserved() -> list[str]:
    return [f"{RUNTIMES / _RESERVED.readlink()}/bin/python"] if _RESERVED.is_symlink() else []


def prune(interpreters: Collection[str], *, only: Path | None = None, check_mode: bool = False) -> list[str]:
    """Give up the runtimes that neither `interpreters` nor a process needs, and remove those no other host uses."""
    spare = [folder for folder in sorted(RUNTIMES.glob("[!.]*")) if not _any_inside(interpreters, folder)]
    programs = [word for pid in processes.all_pids() for word in processes.command_line(pid)[:1]] if spare else []
    spare = [folder for folder in spare if only in (None, folder) and not _any_inside(programs, folder)]
    if check_mode or not spare:
        return [folder.name for folder in spare if _is_ours_alone(folder, asked=bool(only))]
    # A build, here or on a host that shares the folder, needs its unfinished runtime and the downloads.
    with _files.locked(_paths.SOFTWARE):
        removed = [folder for folder in spare if _is_ours_alone(folder, asked=bool(only))]
        for folder in spare:
            _files.remove(mark_in(folder))
        for folder in removed:
            # The manifest goes first, so that a half-removed runtime never looks whole.
            for manifest in folder.glob(MANIFESTS):
                _files.remove(manifest)
            _files.remove(folder)
        if removed:
            # Its hard links would keep the space taken.
            _files.remove(DOWNLOADS)
    return [folder.name for folder in removed]


def _is_ours_alone(folder: Path, *, asked: bool) -> bool:
    """Tell whether no other host uses it. On a mount, a runtime with no list of users goes only when asked."""
    if (folder / USERS).is_dir():
        return set((folder / USERS).iterdir()) <= {mark_in(folder)}
    return asked or not _is_on_a_mount()


def _is_on_a_mount() -> bool:
    return RUNTIMES.stat().st_dev != Path("/").stat().st_dev


def _any_inside(paths: Collection[str], folder: Path) -> bool:
    return any(path.startswith(f"{folder}/") for path in paths)
