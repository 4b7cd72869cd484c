# SPDX-License-Identifier: GPL-3.0-or-later
"""A checkpoint's weight files are judged by their headers alone."""

from __future__ import annotations

import json
import os
import re
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from .._errors import Refused
from .documents import IS_POINTER, LFS_POINTER, read_json, well_formed

# The safetensors format sets this limit.
_MAX_HEADER_BYTES = 100_000_000
_MAX_SHARDS = 20_000
_NUMBERED = re.compile(r"(.*-)(\d+)(-of-(\d{1,6})\.\w+)")
# SGLang prefers the formats in this order.
_FORMATS = (
    ("model.safetensors.index.json", ".safetensors"),
    ("pytorch_model.bin.index.json", ".bin"),
    ("", ".pt"),
    ("", ".gguf"),
)
_NOT_WEIGHTS = ("training_args.bin", "optimizer.bin", "optimizer.pt", "scheduler.pt", "scaler.pt")


@dataclass
class Weights:
    files: list[str]
    size: int = 0
    problems: list[str] = field(default_factory=list)
    # Only safetensors files state each tensor's type and bytes.
    tensors: dict[str, tuple[str, int]] = field(default_factory=dict)


def read_weights(folder: Path) -> Weights:
    weights = Weights(_expected_files(folder))
    _require_few(len(weights.files))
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


def _expected_files(folder: Path) -> list[str]:
    names = [name for name in os.listdir(folder) if not name.startswith(".") and name not in _NOT_WEIGHTS]
    for index, suffix in _FORMATS:
        found = {name for name in names if name.endswith(suffix)}
        with well_formed(f"the weight_map of {folder / index}"):
            listed = set(map(os.fspath, read_json(folder / index).get("weight_map", {}).values())) if index else set()
        # Converted checkpoints often carry the index of their source, which names none of their files.
        if listed & found or (listed and not found and not any(folder.glob("*.bin"))):
            return sorted(listed)
        if found:
            return sorted(found | _promised_by(found))
    return []


def _promised_by(found: set[str]) -> set[str]:
    """Return the files that names such as model-00002-of-00004.safetensors promise."""
    widths: dict[tuple[str, str, int], int] = {}
    for match in filter(None, map(_NUMBERED.fullmatch, found)):
        # The narrowest number shows the padding: Kimi K2 counts from model-1-of-61.
        series = match[1], match[3], int(match[4])
        widths[series] = min(len(match[2]), widths.get(series, len(match[2])))
    _require_few(sum(count for _stem, _ending, count in widths))
    promised = set()
    for (stem, ending, count), width in widths.items():
        names = [f"{stem}{number:0{width}}{ending}" for number in range(count + 1)]
        promised |= set(names[:-1] if names[0] in found else names[1:])
    return promised


def _require_few(shards: int) -> None:
    if shards > _MAX_SHARDS:
        raise Refused(f"the model names more than {_MAX_SHARDS:,} weight files")


def _problem(file: BinaryIO, name: str, size: int, tensors: dict[str, tuple[str, int]]) -> str:
    """Say what is wrong with the file, if anything, and add its tensors to `tensors`."""
    start = file.read(len(LFS_POINTER))
    if start == LFS_POINTER:
        return IS_POINTER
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
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return "has a damaged header"
    expected = 8 + length + end
    if size != expected:
        return f"is {'truncated' if size < expected else 'too long'}: {size:,} bytes instead of {expected:,}"
    return ""
