# SPDX-License-Identifier: GPL-3.0-or-later
"""A repository is one model in a hub cache, with our record of what was downloaded and verified there."""

from __future__ import annotations

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path

from .. import _files, _paths, _records
from .._digest import digest
from .hub import File, Listing, is_masked

_BLOCK = 1 << 20


class Repository:
    """The record lies in the cache, so that a container that mounts the cache sees it too.

    In a `foreign` cache, which belongs to another user, root writes nothing: that user could redirect the write.
    """

    def __init__(self, cache: Path, model: str, *, foreign: bool = False) -> None:
        self.cache, self.model, self.foreign = cache, model, foreign
        self.folder = cache / f"models--{model.replace('/', '--')}"
        elsewhere = _paths.STATE / "downloaded" / f"{digest(str(self.folder))}.json"
        self.record = elsewhere if foreign else self.folder / "verified.json"
        record = _records.read(dict, self.record) or {}
        # A branch stays at the commit at which it was first listed.
        saved: dict[str, Listing] = record.get("listings", {})
        self.listings = {revision: listing for revision, listing in saved.items() if not is_masked(listing)}
        # Once a commit's wanted files are all there, they are listed here.
        self.finished: dict[str, list[File]] = record.get("finished", {})
        self._stamps: dict[str, list[int]] = record.get("stamps", {})

    def save(self) -> None:
        record = {"format": 1, "listings": self.listings, "finished": self.finished, "stamps": self._stamps}
        _files.write(self.record, json.dumps(record), 0o644)

    def listing(self, revision: str) -> Listing | None:
        by_commit = {listing["commit"]: listing for listing in self.listings.values()}
        return self.listings.get(revision) or by_commit.get(revision)

    def snapshot(self, commit: str) -> Path:
        return self.folder / "snapshots" / commit

    def complete_snapshot(self, revision: str) -> Path | None:
        listing = self.listing(revision)
        if not listing or listing["commit"] not in self.finished:
            return None
        commit = listing["commit"]
        verified = all(self.is_verified(commit, file) for file in self.finished[commit])
        return self.snapshot(commit) if verified and self.snapshot(commit).is_dir() else None

    def unrecorded_snapshot(self, revision: str) -> Path | None:
        """Find a snapshot even if another tool downloaded it."""
        reference = self.folder / "refs" / revision
        commit = reference.read_text(encoding="ascii", errors="replace").strip() if reference.is_file() else revision
        snapshot = self.snapshot(commit)
        return snapshot if re.fullmatch(r"[0-9a-f]{40}", commit) and snapshot.is_dir() else None

    def has_blob(self, file: File) -> bool:
        return (self.folder / "blobs" / file["checksum"]).exists()

    def bytes_of(self, files: list[File]) -> int:
        """Count the bytes of these files that have arrived, partial files included."""
        total, checksums = 0, {file["checksum"] for file in files}
        for blob in self.folder.glob("blobs/*"):
            # A finished blob is renamed.
            with suppress(FileNotFoundError):
                total += blob.stat().st_size if blob.name.partition(".")[0] in checksums else 0
        return total

    def drop_partial_files(self) -> None:
        """Remove what a killed client left. The names are unique, so no client takes these files up again."""
        if not self.foreign:
            for partial in self.folder.glob("blobs/*.*.incomplete"):
                partial.unlink()

    def masked_files(self) -> list[Path]:
        """List what the client stored under asterisks for a caller without access, and would trust for ever."""
        trees = [tree for tree in self.folder.glob("trees/*.json") if tree.is_file() and b'"****' in tree.read_bytes()]
        return [*trees, *self.folder.glob("blobs/[*]*")]

    def is_verified(self, commit: str, file: File) -> bool:
        stamp = _stamp(self.snapshot(commit) / file["name"])
        return stamp is not None and stamp == self._stamps.get(file["checksum"])

    def verify(self, commit: str, file: File) -> bool:
        """Compare the file with its checksum, and remember a match for as long as the file is left alone."""
        if self.is_verified(commit, file):
            return True
        path = self.snapshot(commit) / file["name"]
        stamp = _stamp(path)
        if stamp is None or stamp[0] != file["size"]:
            return False
        is_git_id = len(file["checksum"]) == 40
        checksum = hashlib.sha1(b"blob %d\0" % file["size"], usedforsecurity=False) if is_git_id else hashlib.sha256()
        with path.open("rb") as opened:
            while block := opened.read(_BLOCK):
                checksum.update(block)
        if matches := checksum.hexdigest() == file["checksum"]:
            self._stamps[file["checksum"]] = stamp
        return matches


def _stamp(path: Path) -> list[int] | None:
    return [(status := path.stat()).st_size, status.st_mtime_ns] if path.is_file() else None
