# SPDX-License-Identifier: GPL-3.0-or-later
"""Hugging Face's own client is run in an interpreter that has it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypedDict

from .. import _paths
from .._commands import run
from .._errors import Failure
from .._host import packages
from .._report import Report

_OWN_CLIENT = _paths.SOFTWARE / "huggingface"
_REQUIREMENT = "huggingface_hub>=1.0,<2"
# The library waits for ever on a hub that accepts the connection and says nothing.
_LISTING_SECONDS = 600

# The CLI prints rounded sizes and no checksums, so the list comes from its library.
_LIST = """
import json, sys
from huggingface_hub import HfApi
api, (model, revision) = HfApi(), sys.argv[1:]
try:
    commit = api.model_info(model, revision=revision).sha
    entries = [each for each in api.list_repo_tree(model, revision=commit, recursive=True) if hasattr(each, "blob_id")]
except Exception as error:
    sys.exit(f"{type(error).__name__}: {error}")
files = [{"name": e.path, "size": e.size, "checksum": e.lfs.sha256 if e.lfs else e.blob_id} for e in entries]
print(json.dumps({"commit": commit, "files": files}))
"""


class File(TypedDict):
    name: str
    size: int
    checksum: str  # A large file has a SHA-256, any other a Git id. The cache names its blobs by it.


class Listing(TypedDict):
    commit: str
    files: list[File]


def is_masked(listing: Listing) -> bool:
    """Detect the asterisks that the hub lists for a gated model's checksums if the caller lacks access."""
    return not all(re.fullmatch(r"[0-9a-f]+", file["checksum"]) for file in listing["files"])


class Hub:
    """`identity` has the options for `spawn`. A token is read from its environment."""

    def __init__(self, python: str | None, report: Report, **identity: Any) -> None:
        # Shared blobs would lie outside the model's folder, and deleting that would free nothing.
        env = {**identity.get("env", os.environ), "HF_HUB_DISABLE_SHARED_BLOBS": "1"}
        self._python, self._report, self._identity = python, report, {"umask": 0o022, **identity, "env": env}

    def listing(self, model: str, revision: str) -> Listing:
        argv = [self._interpreter(), "-B", "-c", _LIST, model, revision]
        done = run(argv, check=False, timeout=_LISTING_SECONDS, **self._identity)
        if done.returncode:
            raise _cannot_download(model, done.stderr)
        listing: Listing = json.loads(done.stdout.splitlines()[-1])
        return listing

    def fetch(self, model: str, names: Sequence[str], options: Sequence[str], progress: Callable[[], str]) -> None:
        argv = [self._interpreter(), "-B", "-m", "huggingface_hub.cli.hf", "download", "--quiet", *options]
        try:
            self._report.run([*argv, "--", model, *names], progress, **self._identity)
        except Failure as failure:
            raise _cannot_download(model, str(failure)) from failure

    def discard(self, paths: Sequence[Path]) -> None:
        """Remove files as the cache's owner, who makes every other write there too."""
        run(["rm", "-f", "--", *map(str, paths)], **self._identity)

    def _interpreter(self) -> str:
        """Return the named interpreter or set up a small one, since a node has no SGLang runtime."""
        python, installed = str(_OWN_CLIENT / "bin/python"), _OWN_CLIENT / "bin/hf"
        if not self._python and not installed.exists():
            packages.ensure(["python3-venv"], self._report)
            run(["/usr/bin/python3", "-m", "venv", "--clear", str(_OWN_CLIENT)], umask=0o022)
            run([python, "-m", "pip", "install", "--quiet", "--no-cache-dir", _REQUIREMENT], umask=0o022)
        return self._python or python


def _cannot_download(model: str, output: str) -> Failure:
    cause = output.strip().split("Traceback")[-1][-600:]
    return Failure(f"cannot download {model}; check the id, the revision and the token. {cause}")
