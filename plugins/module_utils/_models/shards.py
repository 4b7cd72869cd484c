# SPDX-License-Identifier: GPL-3.0-or-later
"""The weight files of a checkpoint, judged by their headers alone."""

from __future__ import annotations

import json
import os
import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from .._errors import Refused

_LFS_POINTER = b"version https://git-lfs"
# The format's own limit.
_MAX_HEADER_BYTES = 100_000_000
_MAX_JSON_BYTES = 200_000_000
_NUMBERED = re.compile(r"(.*-)(\d+)(-of-(\d{1,6})\.\w+)")
# In the order in which SGLang prefers them.
_FORMATS = (
    ("model.safetensors.index.json", "*.safetensors"),
    ("pytorch_model.bin.index.json", "*.bin"),
    ("", "*.pt"),
    ("", "*.gguf"),
)
_NOT_WEIGHTS = ("training_args.bin", "optimizer.bin", "optimizer.pt", "scheduler.pt", "scaler.pt")


@dataclass
class Weights:
    files: list[str]
    size: int = 0
    problems: list[str] = field(default_factory=list)
    # Name to type and bytes. Only safetensors files tell.
    tensors: dict[str, tuple[str, int]] = field(default_factory=dict)


def read_weights(folder: Path) -> Weights:
    weights = Weights(_expected_files(folder))
    if not weights.files:
        weights.problems.append("it has no weight files")
    for name in weights.files:
        try:
            with open(folder / name, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                weights.size += size
                problem = _problem(file, name, size, weights.tensors)
        except FileNotFoundError:
            problem = "is missing"
        if problem:
            weights.problems.append(f"{name} {problem}")
    return weights


def is_lfs_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_LFS_POINTER)) == _LFS_POINTER


def read_json(path: Path) -> dict[str, Any]:
    """An absent file reads as empty."""
    if not path.is_file():
        return {}
    if is_lfs_pointer(path):
        raise Refused(f"{path} is a Git LFS pointer: run `git lfs pull`")
    if path.stat().st_size > _MAX_JSON_BYTES:
        raise Refused(f"{path} is larger than {_MAX_JSON_BYTES // 10**6} MB")
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise Refused(f"{path} is not valid JSON: {error}") from error
    if not isinstance(document, dict):
        raise Refused(f"{path} does not hold a JSON object")
    return document


def _expected_files(folder: Path) -> list[str]:
    for index, pattern in _FORMATS:
        # Not glob alone: it skips the broken links of a hub cache on some Python versions.
        found = {name for name in os.listdir(folder) if Path(name).match(pattern) and name not in _NOT_WEIGHTS}
        found = {name for name in found if not name.startswith(".")}
        listed = set(read_json(folder / index).get("weight_map", {}).values()) if index else set()
        # Converted checkpoints often carry the index of their source, which names none of their files.
        if listed & found or (listed and not found and not any(folder.glob("*.bin"))):
            return sorted(listed)
        if found:
            return sorted(found | _gaps(found))
    return []


def _gaps(found: set[str]) -> set[str]:
    """The files that names such as model-00002-of-00004.safetensors promise."""
    series = {(match[1], len(match[2]), match[3], int(match[4])) for match in map(_NUMBERED.fullmatch, found) if match}
    promised = set()
    for stem, width, ending, count in series:
        names = [f"{stem}{number:0{width}}{ending}" for number in range(count + 1)]
        promised |= set(names[:-1] if names[0] in found else names[1:])
    return promised


def _problem(file: BinaryIO, name: str, size: int, tensors: dict[str, tuple[str, int]]) -> str:
    """Adds the file's tensors to `tensors`."""
    start = file.read(len(_LFS_POINTER))
    if start == _LFS_POINTER:
        return "is a Git LFS pointer: run `git lfs pull`"
    if not name.endswith(".safetensors"):
        return "is truncated" if not size or (start.startswith(b"PK") and not zipfile.is_zipfile(file)) else ""
    length = int.from_bytes(start[:8], "little")
    if length > _MAX_HEADER_BYTES:
        return "is not a safetensors file"
    if size < 8 + length:
        return "is truncated within its header"
    file.seek(8)
    end = 0
    try:
        header = json.loads(file.read(length))
        header.pop("__metadata__", None)
        for tensor, entry in header.items():
            first, last = entry["data_offsets"]
            tensors[tensor] = (entry["dtype"], last - first)
            end = max(end, last)
    except (ValueError, LookupError, TypeError, AttributeError):
        return "has a damaged header"
    expected = 8 + length + end
    if size != expected:
        return f"is {'truncated' if size < expected else 'too long'}: {size:,} bytes instead of {expected:,}"
    return ""
