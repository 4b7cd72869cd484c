# SPDX-License-Identifier: GPL-3.0-or-later
"""A model of 26 GB in the shape of Qwen3-14B, which answers like the lab's tiny-plain.

Its layers hold random numbers, so loading and computing cost what a real model's do. Their output projections are so
small that the answer still follows from the embeddings alone, and a rollout's checks can pass.
"""

from __future__ import annotations

import json
import random
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import tiny_models

from ..shards import Tensors, write_shard

LAYERS = 40
_HIDDEN, _WIDTH, _HEADS, _KV_HEADS, _HEAD = 5120, 17408, 40, 8, 128
_STYLE = tiny_models.STYLES["tiny-plain"]


def write(folder: Path, layers: int) -> None:
    tiny_models.write_model(folder, _STYLE)
    (folder / "model.safetensors").unlink()
    config = json.loads((folder / "config.json").read_text()) | {
        "architectures": ["Qwen3ForCausalLM"],
        "model_type": "qwen3",
        "dtype": "bfloat16",
        "hidden_size": _HIDDEN,
        "intermediate_size": _WIDTH,
        "num_hidden_layers": layers,
        "num_attention_heads": _HEADS,
        "num_key_value_heads": _KV_HEADS,
        "head_dim": _HEAD,
        "max_position_embeddings": 40960,
    }
    (folder / "config.json").write_text(json.dumps(config))
    usual, faint = _noise(0x3C), _noise(0x30)
    shards = [_ends(), *(_layer(f"model.layers.{number}", usual, faint) for number in range(layers))]
    paths = [folder / f"model-{number:05}-of-{len(shards):05}.safetensors" for number in range(1, len(shards) + 1)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda path, tensors: write_shard(path, tensors, "BF16"), paths, shards))


def _bf16(values: list[float]) -> bytes:
    return b"".join(struct.pack("<f", value)[2:] for value in values)


def _noise(high_byte: int) -> bytes:
    """BF16 values of either sign, near 0.02 for 0x3C and near 1e-9 for 0x30."""
    data = bytearray(random.Random(high_byte).randbytes(16 << 20))
    data[1::2] = data[1::2].translate(bytes(high_byte | byte & 0x80 for byte in range(256)))
    return bytes(data)


def _ends() -> Tensors:
    successors = tiny_models.chain(_STYLE)[1]
    tokens, padding = range(tiny_models.VOCABULARY), bytes(2 * (_HIDDEN - tiny_models.HIDDEN))
    shape = [len(tokens), _HIDDEN]
    return {
        "model.embed_tokens.weight": (
            shape,
            b"".join(_bf16(tiny_models.spell(successors[token], 1)) + padding for token in tokens),
        ),
        "lm_head.weight": (shape, b"".join(_bf16(tiny_models.spell(token, 1)) + padding for token in tokens)),
        "model.norm.weight": ([_HIDDEN], _bf16([1.0])),
    }


def _layer(prefix: str, usual: bytes, faint: bytes) -> Tensors:
    one = _bf16([1.0])
    tensors = {
        "input_layernorm": ([_HIDDEN], one),
        "post_attention_layernorm": ([_HIDDEN], one),
        "self_attn.q_norm": ([_HEAD], one),
        "self_attn.k_norm": ([_HEAD], one),
        "self_attn.q_proj": ([_HEADS * _HEAD, _HIDDEN], usual),
        "self_attn.k_proj": ([_KV_HEADS * _HEAD, _HIDDEN], usual),
        "self_attn.v_proj": ([_KV_HEADS * _HEAD, _HIDDEN], usual),
        "self_attn.o_proj": ([_HIDDEN, _HEADS * _HEAD], faint),
        "mlp.gate_proj": ([_WIDTH, _HIDDEN], usual),
        "mlp.up_proj": ([_WIDTH, _HIDDEN], usual),
        "mlp.down_proj": ([_HIDDEN, _WIDTH], faint),
    }
    return {f"{prefix}.{name}.weight": tensor for name, tensor in tensors.items()}
