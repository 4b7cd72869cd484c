# SPDX-License-Identifier: GPL-3.0-or-later
"""A host remembers each service's revisions, keys and failures."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

from .. import _files, _paths, _records
from .._errors import Damaged
from .._secrets import secrets_in
from .._sglang.flags import Flags
from .revision import Revision

REVISIONS_KEPT = 5
_REJECTIONS_KEPT = 50


@dataclass(frozen=True)
class Store:
    name: str
    # This is the letter of the live unit.
    slot: str | None = None
    # The live revision is the last of these good ones.
    history: list[int] = field(default_factory=list)
    last_number: int = 0
    # Only the newest value of each key is kept. Revisions hold none, so none comes back.
    keys: Flags = field(default_factory=dict)
    # The reasons not to try a configuration again are listed by the identity of its revision or attempt.
    rejected: dict[str, str] = field(default_factory=dict)
    unit_digest: str = ""
    # The service has taken over the hand-written unit of this name.
    adopted: str | None = None
    # It was we who disabled it, for `state: stopped`. A unit that the operator has disabled stays so.
    held_back: bool = False

    @classmethod
    def load(cls, name: str) -> Store:
        return _records.read(cls, cls(name).file, name=name) or cls(name)

    @property
    def file(self) -> Path:
        return self.folder / "state.json"

    @property
    def folder(self) -> Path:
        return _paths.SERVICES / self.name

    def save(self) -> None:
        _records.write(self.file, self, without="name")

    def delete(self) -> None:
        # The state goes first, so that it never names a revision that is gone.
        _files.remove(self.file)
        _files.remove(self.folder)

    def live(self) -> Revision | None:
        return self.revision(self.history[-1]) if self.history else None

    def revision(self, number: int) -> Revision:
        if revision := _records.read(Revision, self._path(number)):
            return revision
        raise Damaged(f"{self._path(number)} is missing")

    def revisions(self) -> list[Revision]:
        return [self.revision(number) for number in self.history]

    def stored_numbers(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob("revisions/*.json") if path.stem.isdecimal())

    def put(self, revision: Revision) -> None:
        _records.write(self._path(revision.number), revision)

    def with_keys(self, keys: Flags) -> Store:
        return replace(self, keys=self.keys | keys)

    def rejecting(self, identity: str, reason: str) -> Store:
        return replace(self, rejected=dict([*self.rejected.items(), (identity, reason)][-_REJECTIONS_KEPT:]))

    def drop_other_revisions(self) -> None:
        for path in set((self.folder / "revisions").glob("*")) - set(map(self._path, self.history)):
            _files.remove(path)

    def secrets(self, revision: Revision | None) -> list[str]:
        keys = [word for words in self.keys.values() for word in words]
        return [*keys, *secrets_in(revision.env if revision else {})]

    def _path(self, number: int) -> Path:
        return self.folder / "revisions" / f"{number}.json"


def names() -> list[str]:
    """Include the services of which only a folder is left."""
    return [folder.name for folder in sorted(_paths.SERVICES.glob("*")) if folder.is_dir()]


def prepared_path(name: str) -> Path:
    return _paths.PREPARED / f"{name}.json"


@dataclass(frozen=True)
class Prepared:
    """A run's first pass leaves its validated revision for the second, which then need not import SGLang again."""

    # This is the digest of the service and its store.
    of: str
    revision: Revision


def interpreters_in_use() -> set[str]:
    """Return those that a server, a rollback or a prepared change needs."""
    notes = filter(None, (_records.read(Prepared, path) for path in _paths.PREPARED.glob("*.json")))
    revisions = [revision for store in map(Store.load, names()) for revision in store.revisions()]
    return {revision.python for revision in (*revisions, *(note.revision for note in notes))}
