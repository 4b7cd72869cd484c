# SPDX-License-Identifier: GPL-3.0-or-later
"""Writing large safetensors files without holding them in memory."""

from __future__ import annotations

import json
import math
import struct
from pathlib import Path

_BYTES = {"F32": 4, "BF16": 2}
# A name to a shape, and to bytes that are repeated until they fill it.
Tensors = dict[str, tuple[list[int], bytes]]


def write_shard(path: Path, tensors: Tensors, dtype: str) -> None:
    sizes = {name: _BYTES[dtype] * math.prod(shape) for name, (shape, _pattern) in tensors.items()}
    header, offset = {}, 0
    for name, size in sizes.items():
        header[name] = {"dtype": dtype, "shape": tensors[name][0], "data_offsets": [offset, offset + size]}
        offset += size
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for name, (_shape, pattern) in tensors.items():
            # Zeros are written out too: a hole would be read without touching the disk.
            for start in range(0, sizes[name], len(pattern)):
                file.write(memoryview(pattern)[: sizes[name] - start])
