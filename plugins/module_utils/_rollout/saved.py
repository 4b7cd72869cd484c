# SPDX-License-Identifier: GPL-3.0-or-later
"""Copies of the hand-written files that a rollout replaces."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from .. import _files, _paths
from .._jobs.report import Report


def keep_copies(paths: Iterable[Path], name: str, report: Report) -> None:
    folder = _paths.STATE / "saved" / name / time.strftime("%Y%m%dT%H%M%S")
    for path in paths:
        copy = folder / path.relative_to("/")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy)
        report.warn(f"{name}: {path}, which was written by hand, is saved as {copy}")


def set_aside(drop_ins: list[Path], name: str, report: Report) -> None:
    keep_copies(drop_ins, name, report)
    for path in drop_ins:
        _files.remove(path)
        _files.remove_if_empty(path.parent)
