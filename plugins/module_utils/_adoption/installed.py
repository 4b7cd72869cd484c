# SPDX-License-Identifier: GPL-3.0-or-later
"""Which SGLang an interpreter has, without running it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path


def package(python: str, env: Mapping[str, str]) -> Path | None:
    prefix = Path(python).parent.parent
    first = [Path(folder, "sglang") for folder in env.get("PYTHONPATH", "").split(":") if folder]
    installed = [*prefix.glob("lib/python*/*-packages/sglang"), *prefix.glob("local/lib/python*/*-packages/sglang")]
    return next(filter(Path.is_dir, (*first, *installed)), None)


def version(folder: Path | None) -> str:
    """A checkout on PYTHONPATH, or an editable install, has no version beside it."""
    records = folder.parent.glob("sglang-*.dist-info") if folder else ()
    return next((record.stem.removeprefix("sglang-") for record in records), "unknown")
