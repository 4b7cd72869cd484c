# SPDX-License-Identifier: GPL-3.0-or-later
"""Dataclasses are stored and sent as JSON, and a stored record is brought up to date as it is read.

A class whose stored shape changes gains a function in its tuple MIGRATIONS, the first of which turns format 1 into 2.
Such a class names its format wherever it is nested. A new field with a default needs no migration.
"""

from __future__ import annotations

import json
from dataclasses import fields, is_dataclass
from enum import EnumMeta
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from . import _files
from ._errors import Damaged, Refused

T = TypeVar("T")
_types_of = cache(get_type_hints)


class _TooNew(Exception):
    """A record has a format or a field that this release does not know."""


def write(path: Path, record: object, *, without: str = "") -> None:
    """Store a dataclass or a dict in a file that only root can read."""
    data = {name: value for name, value in encode(record).items() if name != without}
    _files.write(path, json.dumps({"format": 1, **data}, indent=1) + "\n")


def read(kind: type[T], path: Path, **unstored: object) -> T | None:
    """Return the record, or None if there is no such file."""
    try:
        return cast(T, _record(kind, json.loads(path.read_bytes()) | unstored))
    except FileNotFoundError:
        return None
    except _TooNew as novelty:
        raise Refused(f"{path} has {novelty}, which a later release wrote: upgrade gpufleet.inference") from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise Damaged(f"{path} is damaged ({error})") from error


def encode(value: Any) -> Any:
    if is_dataclass(value):
        migrations = getattr(value, "MIGRATIONS", ())
        data = {field.name: encode(getattr(value, field.name)) for field in fields(value)}
        return {"format": len(migrations) + 1, **data} if migrations else data
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    return value.value if isinstance(type(value), EnumMeta) else value


def decode(kind: type[T], data: Any) -> T:
    return cast(T, _decoded(kind, data))


def _decoded(kind: Any, data: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if data is None:
        return None
    if origin is UnionType:
        return _decoded(arguments[0], data)
    if origin is list:
        return [_decoded(arguments[0], item) for item in data]
    if origin is dict:
        return {key: _decoded(arguments[1], item) for key, item in data.items()}
    if is_dataclass(kind):
        return _record(kind, data)
    if hasattr(kind, "_fields"):
        return kind(*data)
    return kind(data) if isinstance(kind, EnumMeta) else data


def _record(kind: Any, data: dict[str, Any]) -> Any:
    data, migrations = dict(data), getattr(kind, "MIGRATIONS", ())
    found = data.pop("format", 1)
    if found > len(migrations) + 1:
        raise _TooNew(f"format {found}")
    for migrate in migrations[found - 1 :]:
        data = migrate(data)
    if kind is dict:
        return data
    types = _types_of(kind)
    if unknown := data.keys() - types.keys():
        raise _TooNew(f"the field {min(unknown)}")
    return kind(**{name: _decoded(types[name], value) for name, value in data.items()})
