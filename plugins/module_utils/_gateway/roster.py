# SPDX-License-Identifier: GPL-3.0-or-later
"""The gateway's workers are kept in a manifest, which SMG watches and reads again whenever it starts."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import _files, _records
from .settings import MANIFEST, STATE

_RECORD = STATE / "roster.json"


@dataclass(frozen=True)
class Member:
    url: str
    # It is left out of the manifest for the time of a change.
    out: bool = False
    # It stays out until it passes these through the gateway.
    failed_checks: list[str] = field(default_factory=list)
    # It is out only because its key is not the one that the gateway serves with.
    parked: bool = False


def _rename_owes(data: dict[str, Any]) -> dict[str, Any]:
    for member in data["members"].values():
        member["failed_checks"] = member.pop("owes")
    return data


@dataclass(frozen=True)
class _Roster:
    MIGRATIONS = (_rename_owes,)

    members: dict[str, Member]


def load() -> dict[str, Member]:
    return (_records.read(_Roster, _RECORD) or _Roster({})).members


def serving(members: Mapping[str, Member]) -> set[str]:
    """Return the manifest's addresses. For a while, a renamed host or service has one address under two names."""
    return {member.url for member in members.values()} - {member.url for member in members.values() if member.out}


def save(members: Mapping[str, Member]) -> None:
    manifest = {"version": 1, "workers": [{"url": url} for url in sorted(serving(members))]}
    _files.write(MANIFEST, json.dumps(manifest, indent=1) + "\n", 0o644)
    _records.write(_RECORD, _Roster(dict(members)))
