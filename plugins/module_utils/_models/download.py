# SPDX-License-Identifier: GPL-3.0-or-later
"""Fetching a model with the Hugging Face CLI."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .. import _files, _paths
from .._digest import digest
from .._errors import Failure
from .._jobs.report import Report
from .._jobs.watch import run_with_progress

SHARED_CACHE = _paths.STATE / "models"
# The same weights again, for other engines.
_UNUSED = ["onnx/*", "openvino/*", "original/*", "metal/*", "runs/*", "*.onnx", "*.gguf", "*.h5", "*.msgpack", "*.ot"]


def is_hub_id(model: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model, re.ASCII))


def cache_of(env: Mapping[str, str]) -> Path:
    """The hub cache that a process with this environment uses."""
    home = env.get("HF_HOME") or Path(env.get("XDG_CACHE_HOME") or Path(env["HOME"], ".cache"), "huggingface")
    return Path(env.get("HF_HUB_CACHE") or Path(home, "hub"))


def cached(model: str, revision: str | None, cache: Path) -> Path | None:
    """The snapshot that was downloaded to its end for this revision, without asking the hub."""
    snapshot = last_snapshot(model, revision, cache)
    return snapshot if snapshot and _completion_mark(snapshot).exists() else None


def _completion_mark(snapshot: Path) -> Path:
    # An interrupted download leaves a snapshot folder too.
    return _paths.STATE / "downloaded" / digest(str(snapshot))


def last_snapshot(model: str, revision: str | None, cache: Path) -> Path | None:
    repository = _repository(model, cache)
    reference = repository / "refs" / (revision or "main")
    commit = reference.read_text(encoding="ascii").strip() if reference.is_file() else revision
    snapshot = repository / "snapshots" / (commit or "")
    return snapshot if commit and snapshot.is_dir() else None


def download(python: str, model: str, revision: str | None, cache: Path, report: Report, **identity: Any) -> Path:
    """Returns the snapshot's folder. Resumes an earlier attempt; a token is read from the environment."""
    report.say(f"downloading {model}")
    options = [f"--revision={revision or 'main'}", f"--cache-dir={cache}", *(f"--exclude={each}" for each in _UNUSED)]
    argv = [python, "-B", "-m", "huggingface_hub.cli.hf", "download", model, "--quiet", *options]
    blobs = _repository(model, cache) / "blobs"
    try:
        run_with_progress(argv, report, lambda: f"{model}: {_size(blobs) / 1e9:.2f} GB so far", **identity)
    except Failure as failure:
        cause = str(failure).strip().split("Traceback")[-1][-600:]
        raise Failure(f"cannot download {model}; check the id, the revision and HF_TOKEN. {cause}") from failure
    if snapshot := last_snapshot(model, revision, cache):
        _files.write(_completion_mark(snapshot), f"{snapshot}\n")
        return snapshot
    raise Failure(f"the download of {model} left no snapshot in {cache}")


def _repository(model: str, cache: Path) -> Path:
    return cache / f"models--{model.replace('/', '--')}"


def _size(folder: Path) -> int:
    total = 0
    for blob in folder.glob("*"):
        # A finished blob is renamed.
        with suppress(FileNotFoundError):
            total += blob.stat().st_size
    return total
