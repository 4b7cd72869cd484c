# SPDX-License-Identifier: GPL-3.0-or-later
"""What a host remembers about one service."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path

from .. import _files, _paths
from .._engine.flags import Flags
from .._errors import Refused
from .._secrets import secrets_in
from .revision import Revision

FORMAT = 1
SERVICES = _paths.STATE / "sglang"
HANDOVER = _paths.STATE / "handover.json"
REVISIONS_KEPT = 5
_REJECTIONS_KEPT = 50


@dataclass
class Store:
    name: str
    # Which of the two units is live.
    slot: str | None = None
    # Good revisions, the live one last.
    history: list[int] = field(default_factory=list)
    last_number: int = 0
    # The newest value of every key the service has had. Revisions hold none, so none comes back.
    keys: Flags = field(default_factory=dict)
    # Why a configuration is not tried again, by the identity of its revision or attempt.
    rejected: dict[str, str] = field(default_factory=dict)
    unit_digest: str = ""
    # The hand-written unit that the service has taken over.
    adopted: str | None = None

    @classmethod
    def load(cls, name: str) -> Store:
        return cls(name, **(_files.read_record(SERVICES / name / "state.json", FORMAT) or {}))

    @classmethod
    def load_all(cls) -> list[Store]:
        return [cls.load(path.parent.name) for path in sorted(SERVICES.glob("*/state.json"))]

    @property
    def folder(self) -> Path:
        return SERVICES / self.name

    def save(self) -> None:
        record = asdict(self)
        del record["name"]
        _files.write_record(self.folder / "state.json", FORMAT, record)

    def live(self) -> Revision | None:
        return self.revision(self.history[-1]) if self.history else None

    def revision(self, number: int) -> Revision:
        record = _files.read_record(self._path(number), FORMAT)
        if record is None:
            raise Refused(f"{self._path(number)} is missing")
        return Revision(**record)

    def revisions(self) -> list[Revision]:
        return [self.revision(number) for number in self.history]

    def put(self, revision: Revision) -> None:
        _files.write_record(self._path(revision.number), FORMAT, asdict(revision))

    def reject(self, identity: str, reason: str) -> None:
        self.rejected = dict([*self.rejected.items(), (identity, reason)][-_REJECTIONS_KEPT:])

    def drop_other_revisions(self) -> None:
        for path in set((self.folder / "revisions").glob("*")) - set(map(self._path, self.history)):
            _files.remove(path)

    def secrets(self, revision: Revision | None) -> list[str]:
        return [
            *(word for words in self.keys.values() for word in words),
            *secrets_in(revision.env if revision else {}),
        ]

    def _path(self, number: int) -> Path:
        return self.folder / "revisions" / f"{number}.json"
