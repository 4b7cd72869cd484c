# SPDX-License-Identifier: GPL-3.0-or-later
"""A model of over 4 GB that is cheap to run: a tiny test model as a Mixtral with hundreds of experts.

SGLang reads and copies every expert, but a token passes through only one per layer. They are all zero, as the tiny
model's own MLP is, so the answers stay the same.
"""

from __future__ import annotations

import json
import os
import shutil
import struct
from pathlib import Path

from lab.processes import LabError, run
from lab.share import MODELS, once
from lab.tiny_models import HIDDEN, LAYERS

from .shards import Tensors, write_shard

NAME = "cold"
_FOLDER = MODELS / NAME
_TINY = MODELS / "tiny-plain"
_EXPERTS, _WIDTH, _SHARDS = 512, 5632, 8
_ZEROS = bytes(1 << 20)


def ensure() -> None:
    once(NAME, [Path(__file__), *sorted(_TINY.iterdir())], _write)


def evict() -> None:
    shards = sorted(_FOLDER.glob("*.safetensors"))
    for shard in shards:
        with shard.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    resident = sum(map(int, run("fincore", "--noheadings", "--bytes", "--output=RES", *shards).split()))
    if resident > sum(shard.stat().st_size for shard in shards) // 100:
        raise LabError(f"{resident} bytes of the cold model stayed in the page cache")


def _write() -> None:
    shutil.rmtree(_FOLDER, ignore_errors=True)
    shutil.copytree(_TINY, _FOLDER, ignore=shutil.ignore_patterns("*.safetensors"))
    config = json.loads((_TINY / "config.json").read_text()) | {
        "architectures": ["MixtralForCausalLM"],
        "model_type": "mixtral",
        "intermediate_size": _WIDTH,
        "num_local_experts": _EXPERTS,
        "num_experts_per_tok": 1,
    }
    (_FOLDER / "config.json").write_text(json.dumps(config))

    shards: list[Tensors] = [_tiny_without_mlp(), *({} for _shard in range(_SHARDS - 1))]
    for layer in range(LAYERS):
        block = f"model.layers.{layer}.block_sparse_moe"
        shards[0][f"{block}.gate.weight"] = ([_EXPERTS, HIDDEN], _ZEROS)
        for expert in range(_EXPERTS):
            for name, shape in (("w1", [_WIDTH, HIDDEN]), ("w2", [HIDDEN, _WIDTH]), ("w3", [_WIDTH, HIDDEN])):
                shards[expert % _SHARDS][f"{block}.experts.{expert}.{name}.weight"] = (shape, _ZEROS)
    for number, tensors in enumerate(shards, 1):
        write_shard(_FOLDER / f"model-{number:05}-of-{_SHARDS:05}.safetensors", tensors, "F32")


def _tiny_without_mlp() -> Tensors:
    raw = (_TINY / "model.safetensors").read_bytes()
    end = 8 + struct.unpack_from("<Q", raw)[0]
    return {
        name: (entry["shape"], raw[end:][slice(*entry["data_offsets"])])
        for name, entry in json.loads(raw[8:end]).items()
        if name != "__metadata__" and ".mlp." not in name
    }
