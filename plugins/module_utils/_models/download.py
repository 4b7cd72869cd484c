# SPDX-License-Identifier: GPL-3.0-or-later
"""A Hugging Face model is pinned, downloaded in resumable steps, and verified once against its checksums."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

from .. import _files, _paths
from .._errors import Failure, Refused
from .._report import Report
from .._values import is_hub_id
from .hub import File, Hub, Listing, is_masked
from .repository import Repository
from .shards import read_weights

SHARED_CACHE = _paths.MODELS
# These hold the same weights again, for other engines.
UNUSED = ("onnx/*", "openvino/*", "original/*", "metal/*", "runs/*", "*.onnx", "*.gguf", "*.h5", "*.msgpack", "*.ot")
_STEP_BYTES = 20 * 10**9
_STEP_FILES = 500
_SPARE_BYTES = 10**9
# The root disk must also hold the next runtime, compiled kernels and logs.
_SPARE_ON_ROOT_BYTES = 15 * 10**9
_HASH_THREADS = 8


@dataclass(frozen=True)
class Progress:
    snapshot: Path
    done: int
    total: int
    finished: bool

    def __str__(self) -> str:
        return f"{self.done / 1e9:.2f} of {self.total / 1e9:.2f} GB downloaded and verified"


def cache_of(env: Mapping[str, str]) -> Path:
    """Return the hub cache that a process with this environment uses."""
    home = env.get("HF_HOME") or Path(env.get("XDG_CACHE_HOME") or Path(env["HOME"], ".cache"), "huggingface")
    return Path(env.get("HF_HUB_CACHE") or Path(home, "hub"))


def cached(model: str, revision: str | None, cache: Path) -> Path | None:
    """Find this revision's finished snapshot without asking the hub."""
    found = (Repository(cache, model, foreign=each).complete_snapshot(revision or "main") for each in (False, True))
    return next(filter(None, found), None)


def locate(path: str, revision: str, cache: str | None) -> Path:
    """Find a model that is given as a folder or as an id, whoever downloaded it."""
    if not is_hub_id(path):
        return Path(path)
    caches = [Path(cache)] if cache else [SHARED_CACHE, cache_of({"HOME": str(Path.home()), **os.environ})]
    for each in caches:
        repository = Repository(each, path)
        listing = repository.listing(revision)
        if found := repository.unrecorded_snapshot(listing["commit"] if listing else revision):
            return found
    raise Refused(f"{path} at {revision} is not in {' or '.join(map(str, caches))}; for a folder, give its full path")


def download(python: str, model: str, revision: str | None, cache: Path, report: Report, **identity: Any) -> Path:
    """Start or resume a download, and return the snapshot's folder. A token comes from the environment."""
    report.say(f"downloading {model}")
    hub = Hub(python, report, **identity)
    while True:
        progress = step(hub, model, revision or "main", cache, foreign="user" in identity)
        report.say(f"{model}: {progress}")
        if progress.finished:
            return progress.snapshot


def wanted_files(listing: Listing, exclude: Sequence[str]) -> list[File]:
    def without(files: list[File], patterns: Sequence[str]) -> list[File]:
        return [file for file in files if not any(fnmatchcase(file["name"], each.strip()) for each in patterns)]

    files = without(listing["files"], exclude)
    has_safetensors = any(fnmatchcase(file["name"], "model*.safetensors") for file in files)
    return without(files, ["pytorch_model*.bin", "pytorch_model.bin.index.json"]) if has_safetensors else files


def survey(repository: Repository, revision: str, exclude: Sequence[str]) -> Progress | None:
    """Tell without the network how far a download is, or return None before its first step."""
    listing = repository.listing(revision)
    if not listing:
        return None
    commit, files = listing["commit"], wanted_files(listing, exclude)
    verified = [file for file in files if repository.is_verified(commit, file)]
    finished = verified == files and repository.complete_snapshot(revision) is not None
    return Progress(repository.snapshot(commit), _size(verified), _size(files), finished)


def step(
    hub: Hub, model: str, revision: str, cache: Path, exclude: Sequence[str] = UNUSED, *, foreign: bool = False
) -> Progress:
    """Download and verify the next few files."""
    with _files.locked(_public_folder(Repository(cache, model, foreign=foreign).record.parent)):
        repository = Repository(cache, model, foreign=foreign)
        listing = repository.listing(revision) or _list(hub, repository, revision)
        repository.listings[revision] = listing
        commit, files = listing["commit"], wanted_files(listing, exclude)
        missing = [file for file in files if not repository.is_verified(commit, file)]
        repository.drop_partial_files()
        _require_space(repository, missing)
        before = accumulate((file["size"] for file in missing), initial=0)
        batch = [file for file, ahead in zip(missing, before, strict=False) if ahead < _STEP_BYTES][:_STEP_FILES]
        left = missing[len(batch) :]
        # The pin is kept even if this process is killed.
        repository.save()
        try:
            _obtain(hub, repository, commit, batch, files)
            if not left:
                repository.finished[commit] = files
        finally:
            repository.save()
    return Progress(repository.snapshot(commit), _size(files) - _size(left), _size(files), finished=not left)


def _list(hub: Hub, repository: Repository, revision: str) -> Listing:
    try:
        listing = hub.listing(repository.model, revision)
    except Failure as failure:
        # A host without a network may have been given the model by other means. There is nothing to verify it by.
        snapshot = repository.unrecorded_snapshot(revision)
        if not snapshot or not re.search(r"Offline|Connect|Proxy|Timeout", str(failure)):
            raise
        # Recorded as finished, half a download would never be completed.
        if (weights := read_weights(snapshot)).files and weights.problems:
            raise Failure(f"{failure} The copy in the cache is incomplete: {weights.problems[0]}") from failure
        return {"commit": snapshot.name, "files": []}
    if is_masked(listing):
        raise Refused(
            f"{repository.model} is gated. Accept its licence on Hugging Face, and give a token that may read it: "
            "HF_TOKEN in the service's env, or model_store_token"
        )
    if masked := repository.masked_files():
        hub.discard(masked)
    return listing


def _require_space(repository: Repository, missing: list[File]) -> None:
    needed = _size([file for file in missing if not repository.has_blob(file)])
    folder = next(filter(Path.exists, (repository.folder, *repository.folder.parents)))
    free, on_root = shutil.disk_usage(folder).free, folder.stat().st_dev == os.stat("/").st_dev
    spare = max(_SPARE_BYTES, min(needed, _SPARE_ON_ROOT_BYTES) if on_root else 0)
    if needed and needed + spare > free:
        cure = f" on the root disk. Mount a larger one at {repository.cache}, or use a model_store on one"
        raise Refused(
            f"{repository.model} needs {needed / 1e9:,.1f} GB more in {repository.cache}, with "
            f"{spare / 1e9:,.1f} GB to spare, and {free / 1e9:,.1f} GB are free{cure if on_root else ''}"
        )


def _obtain(hub: Hub, repository: Repository, commit: str, batch: list[File], files: list[File]) -> None:
    def progress() -> str:
        return f"{repository.model}: {repository.bytes_of(files) / 1e9:.2f} of {_size(files) / 1e9:.2f} GB"

    def unverified() -> list[str]:
        with ThreadPoolExecutor(_HASH_THREADS) as pool:
            matches = list(pool.map(partial(repository.verify, commit), batch))
        return [file["name"] for file, match in zip(batch, matches, strict=True) if not match]

    options = [f"--revision={commit}", f"--cache-dir={repository.cache}"]
    if absent := [file["name"] for file in batch if not (repository.snapshot(commit) / file["name"]).exists()]:
        hub.fetch(repository.model, absent, options, progress)
    if damaged := unverified():
        hub.fetch(repository.model, damaged, [*options, "--force-download"], progress)
        if damaged := unverified():
            raise Failure(f"{damaged[0]} of {repository.model} does not match its checksum, even when fetched again")


def _public_folder(folder: Path) -> Path:
    """Make the folder readable whatever the umask, since services' users and containers read the models."""
    for each in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
        each.mkdir(exist_ok=True)
        each.chmod(0o755)
    return folder


def _size(files: list[File]) -> int:
    return sum(file["size"] for file in files)
