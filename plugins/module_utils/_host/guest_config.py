# SPDX-License-Identifier: GPL-3.0-or-later
"""Parse and edit the text of a Proxmox guest's configuration file."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

_SECTION = re.compile(r"\[([a-z][a-z0-9_:-]+)\]\s*", re.IGNORECASE)
_RAW = re.compile(r"(lxc\.[a-z0-9_.-]+)(?::|\s*=)\s*(.*?)\s*")
_SETTING = re.compile(r"([a-z][a-z_-]*\d*):\s*(.*?)\s*")
# Containers and VMs spell it differently.
_PENDING = ("pve:pending", "pending")

RawKey = tuple[str, str]
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Config:
    current: dict[str, str] = field(default_factory=dict)
    # None marks a pending deletion.
    pending: dict[str, str | None] = field(default_factory=dict)
    raw: list[RawKey] = field(default_factory=list)
    text: str = ""

    @property
    def content(self) -> bytes:
        return self.text.encode(errors="surrogateescape")

    @property
    def digest(self) -> str:
        return hashlib.sha1(self.content, usedforsecurity=False).hexdigest()

    @property
    def upcoming(self) -> dict[str, str]:
        """Return the settings as they will be after the next start."""
        return {key: value for key, value in {**self.current, **self.pending}.items() if value is not None}

    def device_paths(self) -> list[str]:
        return self._unnamed_parts("dev", "path")

    def bind_sources(self) -> list[str]:
        """Return the mounted folders of the node, as opposed to volumes of a storage."""
        return [source for source in self._unnamed_parts("mp", "volume") if source.startswith("/")]

    def _unnamed_parts(self, prefix: str, name: str) -> list[str]:
        values = [value for key, value in self.upcoming.items() if re.fullmatch(rf"{prefix}\d+", key)]
        return [parse_properties(value, name).get(name, "") for value in values]


def load(path: Path) -> Config:
    """Read a file so that `content` gives back the same bytes, even those that are not UTF-8."""
    return parse(path.read_bytes().decode(errors="surrogateescape"))


def parse(text: str) -> Config:
    config = Config(text=text)
    section = None
    for line in text.split("\n"):
        if header := _SECTION.fullmatch(line):
            section = header[1].lower()
        elif section is None and (raw := _RAW.fullmatch(line)):
            config.raw.append((raw[1], raw[2]))
        elif setting := _SETTING.fullmatch(line):
            key, value = setting.groups()
            if section is None:
                config.current[key] = value
            elif section in _PENDING and key == "delete":
                config.pending.update(dict.fromkeys(re.findall(r"\w+", value)))
            elif section in _PENDING:
                config.pending[key] = value
    return config


def replace_raw(text: str, removed: list[RawKey], added: list[RawKey]) -> str:
    """Change raw keys of the main section, and leave every other line as it is."""
    lines = text.removesuffix("\n").split("\n")
    end = next((number for number, line in enumerate(lines) if _SECTION.fullmatch(line)), len(lines))
    while end and not lines[end - 1].strip():
        end -= 1
    kept = [line for line in lines[:end] if not ((raw := _RAW.fullmatch(line)) and raw.groups() in removed)]
    return "\n".join([*kept, *_lines(added), *lines[end:], ""])


def reverted(text: str, before: Config, keys: Collection[str], removed: list[RawKey], added: list[RawKey]) -> str:
    """Take back a change to `keys` and the raw lines. Whatever else has changed since `before` stays."""
    now = parse(text)
    current, pending = _reverted(now.current, before.current, keys), _reverted(now.pending, before.pending, keys)
    raw = [line for line in before.raw if line in now.raw or line in removed]
    raw += [line for line in now.raw if line not in before.raw and line not in added]
    snapshots = _snapshots(text)
    same_settings = (current, pending, raw) == (before.current, before.pending, before.raw)
    same_rest = _description(text) == _description(before.text) and snapshots == _snapshots(before.text)
    if before.text and same_settings and same_rest:
        return before.text
    deleted = ",".join(key for key, value in pending.items() if value is None)
    waiting = [(key, value) for key, value in {**pending, "delete": deleted}.items() if value]
    sections = [[*_description(text), *_lines([*current.items(), *raw])]]
    if waiting:
        sections.append(["[pve:pending]", *_lines(waiting)])
    return "\n\n".join([*map("\n".join, sections), *snapshots]) + "\n"


def _reverted(now: Mapping[str, _Value], before: Mapping[str, _Value], keys: Collection[str]) -> dict[str, _Value]:
    others = {key: value for key, value in now.items() if key not in keys}
    return others | {key: before[key] for key in keys if key in before}


def _lines(entries: list[RawKey]) -> list[str]:
    return [f"{key}: {value}" for key, value in entries]


def _sections(text: str) -> list[str]:
    return [section.strip() for section in re.split(r"^(?=\[)", text, flags=re.MULTILINE)]


def _snapshots(text: str) -> list[str]:
    return [section for section in _sections(text)[1:] if section[1:].partition("]")[0].lower() not in _PENDING]


def _description(text: str) -> list[str]:
    return [line for line in _sections(text)[0].split("\n") if line.startswith("#")]


def parse_properties(value: str, default_key: str = "") -> dict[str, str]:
    """Parse text such as `/dev/x,mode=0666`, whose unnamed part belongs to `default_key`."""
    pairs = (part.split("=", 1) if "=" in part else (default_key, part) for part in value.split(",") if part.strip())
    return {key.strip(): text.strip() for key, text in pairs}


def format_properties(properties: dict[str, str], default_key: str = "") -> str:
    named = [f"{key}={value}" for key, value in properties.items() if key != default_key]
    return ",".join([properties[default_key], *named] if default_key else named)


def is_true(value: str | None) -> bool:
    return (value or "").lower() in ("1", "on", "yes", "true")


def format_switch(on: bool) -> str:
    return "1" if on else "0"
