# SPDX-License-Identifier: GPL-3.0-or-later
"""Checkpoints of any size whose weights are holes."""

import json
import os

CONFIG = {"architectures": ["LlamaForCausalLM"], "num_hidden_layers": 61, "num_attention_heads": 64, "hidden_size": 64}


def write_checkpoint(folder, shards, config=None, index=True):
    """`shards` is a list of {tensor: bytes}. Returns the paths of the shards."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(CONFIG if config is None else config))
    paths, weight_map = [], {}
    for number, tensors in enumerate(shards, 1):
        path = folder / f"model-{number:05}-of-{len(shards):05}.safetensors"
        header, end = {}, 0
        for name, size in tensors.items():
            header[name] = {"dtype": "BF16", "shape": [size // 2], "data_offsets": [end, end + size]}
            end += size
        text = json.dumps(header).encode()
        path.write_bytes(len(text).to_bytes(8, "little") + text)
        os.truncate(path, 8 + len(text) + end)
        paths.append(path)
        weight_map |= dict.fromkeys(tensors, path.name)
    if index:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    return paths


def write_600_gb(folder, tensors_per_shard):
    size = 3 * 10**9 // tensors_per_shard
    names = [f"mlp.experts.{expert}.down_proj.weight_packed" for expert in range(tensors_per_shard)]
    write_checkpoint(folder, [{f"model.layers.{n % 61}.{name}{n}": size for name in names} for n in range(200)])
