# SPDX-License-Identifier: GPL-3.0-or-later
"""The gateway's workers on disk. SMG watches the manifest, and reads it again whenever it starts."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from .. import _files
from .settings import FORMAT, MANIFEST, STATE

_RECORD = STATE / "roster.json"


@dataclass(frozen=True)
class Member:
    url: str
    # Left out of the manifest for the time of a change.
    out: bool = False
    # The checks that keep it out, since it failed them through the gateway.
    owes: list[str] = field(default_factory=list)


def load() -> dict[str, Member]:
    record = _files.read_record(_RECORD, FORMAT) or {"members": {}}
    return {name: Member(**member) for name, member in record["members"].items()}


def serving(members: Mapping[str, Member]) -> set[str]:
    """The addresses in the manifest. For a while, a renamed host or service has one address under two names."""
    return {member.url for member in members.values()} - {member.url for member in members.values() if member.out}


def save(members: Mapping[str, Member]) -> None:
    manifest = {"version": 1, "workers": [{"url": url} for url in sorted(serving(members))]}
    _files.write(MANIFEST, json.dumps(manifest, indent=1) + "\n", 0o644)
    _files.write_record(_RECORD, FORMAT, {"members": {name: asdict(member) for name, member in members.items()}})
