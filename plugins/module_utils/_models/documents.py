# SPDX-License-Identifier: GPL-3.0-or-later
"""A model's JSON files are read as strictly as SGLang reads them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .._errors import Refused

LFS_POINTER = b"version https://git-lfs"
IS_POINTER = "is a Git LFS pointer: run `git lfs pull`"
_MAX_JSON_BYTES = 200_000_000


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object. An absent file counts as empty."""
    if problem := placeholder(path):
        raise Refused(f"{path} {problem}")
    if not path.is_file():
        return {}
    if path.stat().st_size > _MAX_JSON_BYTES:
        raise Refused(f"{path} is larger than {_MAX_JSON_BYTES // 10**6} MB")
    try:
        # From bytes, json would forgive a byte order mark and UTF-16, on which the server's start then fails.
        text = path.read_text(encoding="utf-8")
        if text.startswith("\ufeff"):
            raise Refused(f"{path} begins with a byte order mark, which SGLang cannot read: save it as plain UTF-8")
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refused(f"{path} is not valid JSON in UTF-8: {error}") from error
    if not isinstance(document, dict):
        raise Refused(f"{path} does not hold a JSON object")
    return document


def placeholder(path: Path) -> str:
    """Say what stands in place of the file, or return nothing."""
    if path.is_symlink() and not path.exists():
        return f"is a link to {os.readlink(path)}, which is not there: a hub cache must be mounted or copied whole"
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return IS_POINTER if file.read(len(LFS_POINTER)) == LFS_POINTER else ""


@contextmanager
def well_formed(subject: str) -> Iterator[None]:
    """Refuse the document if the enclosed code meets a field of an unusual type."""
    try:
        yield
    except (AttributeError, LookupError, TypeError) as error:
        raise Refused(f"{subject} is not in the usual form: {error}") from error
