# SPDX-License-Identifier: GPL-3.0-or-later
"""The text of a Proxmox guest's configuration file."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field

_SECTION = re.compile(r"\[([a-z][a-z0-9_:-]+)\]\s*", re.IGNORECASE)
_RAW = re.compile(r"(lxc\.[a-z0-9_.-]+)(?::|\s*=)\s*(.*?)\s*")
_SETTING = re.compile(r"([a-z][a-z_-]*\d*):\s*(.*?)\s*")
# Containers and VMs spell it differently.
_PENDING = ("pve:pending", "pending")

RawKey = tuple[str, str]


@dataclass(frozen=True)
class Config:
    current: dict[str, str] = field(default_factory=dict)
    # None marks a pending deletion.
    pending: dict[str, str | None] = field(default_factory=dict)
    raw: list[RawKey] = field(default_factory=list)
    digest: str = ""

    @property
    def upcoming(self) -> dict[str, str]:
        """The settings as they will be after the next start."""
        return {key: value for key, value in {**self.current, **self.pending}.items() if value is not None}


def parse(text: str) -> Config:
    config = Config(digest=hashlib.sha1(encode(text), usedforsecurity=False).hexdigest())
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
    return "\n".join([*kept, *(f"{key}: {value}" for key, value in added), *lines[end:], ""])


def parse_properties(value: str, default_key: str = "") -> dict[str, str]:
    """A property string such as `/dev/x,mode=0666`, whose unnamed part belongs to `default_key`."""
    pairs = (part.split("=", 1) if "=" in part else (default_key, part) for part in value.split(",") if part.strip())
    return {key.strip(): text.strip() for key, text in pairs}


def format_properties(properties: dict[str, str], default_key: str = "") -> str:
    named = [f"{key}={value}" for key, value in properties.items() if key != default_key]
    return ",".join([properties[default_key], *named] if default_key else named)


def is_true(value: str | None) -> bool:
    return (value or "").lower() in ("1", "on", "yes", "true")


def decode(content: bytes) -> str:
    """Proxmox stores bytes; whatever is not UTF-8 must come back from `encode` unchanged."""
    return content.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
