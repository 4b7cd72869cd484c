# SPDX-License-Identifier: GPL-3.0-or-later
"""YAML reads 1.10 as 1.1, 0755 as 493 and 12:30 as 750, so a value for a process is looked up as it was written."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator, Mapping
from datetime import date
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import yaml

from ..module_utils._errors import Refused
from ..module_utils._values import looks_like_a_version

# This is a file, with a line and a column that count from 1.
Place = tuple[str, int, int]
_SECTIONS = ("Unit", "Service")
# These variables are large, and hold nothing that the others do not.
_SKIPPED = ("hostvars", "vars", "groups", "ansible_facts")


class TextLoader(yaml.SafeLoader):
    """It keeps a number as text wherever writing it back would give other text."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        return node.value if _is_numeral(value) and str(value) != node.value else value


class Numerals:
    def __init__(self, variables: Mapping[str, Any], read: Callable[[str], bytes]) -> None:
        self._variables, self._read = variables, read
        self._nodes_in = cache(self._index)

    def in_service(self, service: Any) -> Any:
        """Copy a service, or a variant of one, with its flags, variables and directives as they were written."""
        if not isinstance(service, Mapping):
            return service
        found = {option: self.in_values(service[option]) for option in ("args", "env") if option in service}
        if isinstance(unit := service.get("unit"), Mapping):
            found["unit"] = {name: self.in_values(part) if name in _SECTIONS else part for name, part in unit.items()}
        return {**service, **found}

    def in_values(self, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        return {key: self._as_written(key, value) for key, value in values.items()}

    def _as_written(self, key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._numeral(item, key, value, index) for index, item in enumerate(value)]
        return self._numeral(value, key, value, None)

    def _numeral(self, number: Any, key: str, whole: Any, index: int | None) -> Any:
        if not _is_numeral(number):
            return number
        if own := _place(number):
            nodes = [self._node_at(own)]
        else:
            # Before ansible-core 2.19 only text knows its place, so the number is found by its key.
            places = [_place(key)] if _place(key) else [at for value, at in self._keys.get(key, ()) if value == whole]
            nodes = [self._node_at(place) for place in filter(None, places)]
            if index is not None:
                nodes = [
                    node.value[index]
                    for node in nodes
                    if isinstance(node, yaml.SequenceNode) and index < len(node.value)
                ]
        scalars = [node.value for node in nodes if isinstance(node, yaml.ScalarNode) and not node.style]
        texts = {text for text in scalars if yaml.safe_load(text) == number}
        if len(texts) > 1:
            raise Refused(f"YAML reads {' and '.join(sorted(texts))} for {key} as one number: put them in quotes")
        text = texts.pop() if texts else None
        return (
            text
            if text and (text != str(number) or looks_like_a_version(number) or isinstance(number, date))
            else number
        )

    def _node_at(self, place: Place) -> yaml.Node | None:
        return self._nodes_in(place[0]).get(place[1:])

    def _index(self, path: str) -> dict[tuple[int, int], yaml.Node]:
        """List a file's nodes by their own places, and the values of mappings by those of their keys."""
        try:
            waiting = [yaml.compose(io.BytesIO(self._read(path)), getattr(yaml, "CSafeLoader", yaml.SafeLoader))]
        except yaml.YAMLError:
            # An INI inventory is no YAML.
            return {}
        found: dict[tuple[int, int], yaml.Node] = {}
        seen = set()
        while waiting and (node := waiting.pop()):
            if id(node) not in seen and not isinstance(node, yaml.ScalarNode):
                seen.add(id(node))
                for item in node.value:
                    key, value = item if isinstance(item, tuple) else (item, item)
                    found |= {(each.start_mark.line + 1, each.start_mark.column + 1): value for each in (key, value)}
                    waiting.append(value)
        return found

    @cached_property
    def _keys(self) -> dict[str, list[tuple[Any, Place]]]:
        found: dict[str, list[tuple[Any, Place]]] = {}
        for key, value in _pairs({name: each for name, each in self._variables.items() if name not in _SKIPPED}):
            if place := _place(key):
                found.setdefault(key, []).append((value, place))
        return found


def _is_numeral(value: Any) -> bool:
    return isinstance(value, int | float | date) and not isinstance(value, bool)


def _place(value: Any) -> Place | None:
    tags = getattr(value, "_ansible_tags_mapping", {}).values()
    origins = [(tag.path, tag.line_num, tag.col_num) for tag in tags if hasattr(tag, "col_num")]
    path, line, column = origins[0] if origins else getattr(value, "ansible_pos", (None, 0, 0))
    return (path, line, column) if path and line and Path(path).is_file() else None


def _pairs(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict):
        yield from value.items()
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _pairs(item)
