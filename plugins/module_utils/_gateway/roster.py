# SPDX-License-Identifier: GPL-3.0-or-later
"""The gateway's workers on disk. SMG watches the manifest, and reads it again whenever it starts."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from .. import _files
from .settings import FORMAT, MANIFEST, STATE

_RECORD = STATE / "roster.json"


@dataclass(frozen=True)
class Member:
    url: str
    # Left out of the manifest for the time of a change.
    out: bool = False


def load() -> dict[str, Member]:
    record = _files.read_record(_RECORD, FORMAT) or {"members": {}}
    return {name: Member(**member) for name, member in record["members"].items()}


def save(members: Mapping[str, Member]) -> None:
    # A renamed host or service has one address under two names.
    urls = {member.url for member in members.values()} - {member.url for member in members.values() if member.out}
    manifest = {"version": 1, "workers": [{"url": url} for url in sorted(urls)]}
    _files.write(MANIFEST, json.dumps(manifest, indent=1) + "\n", 0o644)
    _files.write_record(_RECORD, FORMAT, {"members": {name: asdict(member) for name, member in members.items()}})
