# SPDX-License-Identifier: GPL-3.0-or-later
"""A model's config tells what each token adds to the KV cache, layer by layer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

Config = dict[str, Any]


@dataclass(frozen=True)
class Cache:
    full_layers: int
    # These keep only a window of tokens.
    sliding_layers: int
    # These keep a state for each request instead of its tokens.
    recurrent_layers: int
    # MLA keeps one latent vector, which every rank holds whole.
    heads: int
    # A head keeps so many values for a token, keys included.
    width: int
    # Sparse attention adds so many bytes in each layer for its index.
    index_bytes: int = 0


def count(config: Config, *names: str) -> int | None:
    return next((config[name] for name in names if isinstance(config.get(name), int) and config[name] > 0), None)


def layers(config: Config) -> int | None:
    stated = count(config, "num_hidden_layers", "n_layer", "n_layers", "num_layers")
    return stated or len(_listed_kinds(config)) or len(_blocks(config)) or None


def kv_heads(config: Config, heads: int | None) -> int | None:
    groups = [count(block, "n_heads_in_group") for block in _blocks(config)]
    by_block = [heads // group for group in groups if group and heads]
    by_block += filter(None, (count(block, "num_key_value_heads") for block in _blocks(config)))
    stated = count(config, "num_key_value_heads", "n_kv_heads", "multi_query_group_num", "num_attention_groups")
    return stated or max(by_block, default=None) or (1 if config.get("multi_query") is True else heads)


def cache(config: Config, heads: int | None, hidden_size: int | None) -> Cache | None:
    """Return None where the config does not tell."""
    kinds, groups = _kinds(config), kv_heads(config, heads)
    head = count(config, "head_dim", "kv_channels", "attention_head_dim") or (heads and (hidden_size or 0) // heads)
    tally = kinds.count("full"), kinds.count("sliding"), kinds.count("recurrent")
    if not any(tally[:2]):
        return None
    if latent := count(config, "kv_lora_rank"):
        # The index has one byte for each value, and a scale of four for each 128.
        index = (count(config, "index_head_dim") or 0) * 33 // 32
        return Cache(*tally, 1, latent + (count(config, "qk_rope_head_dim") or 0), index)
    return Cache(*tally, groups, head + (count(config, "v_head_dim") or head)) if groups and head else None


def _blocks(config: Config) -> list[Config]:
    """List each layer's own settings of attention, where the layers differ."""
    listed = config.get("block_configs")
    blocks = [block for block in listed if isinstance(block, dict)] if isinstance(listed, list) else []
    return [block["attention"] if isinstance(block.get("attention"), dict) else block for block in blocks]


def _listed_kinds(config: Config) -> list[str]:
    if isinstance(pattern := config.get("hybrid_override_pattern"), str):
        return [{"*": "full", "M": "recurrent"}.get(letter, "other") for letter in pattern]
    for key in ("layer_types", "layers_block_type"):
        if isinstance(config.get(key), list):
            return [_kind(str(name)) for name in config[key]]
    for key, kinds in (("hybrid_layer_pattern", ("full", "sliding")), ("attn_type_list", ("recurrent", "full"))):
        if isinstance(config.get(key), list):
            return [kinds[bool(flag)] for flag in config[key]]
    return []


def _kind(name: str) -> str:
    if any(word in name for word in ("linear", "mamba", "conv")):
        return "recurrent"
    if any(word in name for word in ("sliding", "chunked")):
        return "sliding"
    return "full" if "attention" in name or name == "hybrid" else "other"


def _kinds(config: Config) -> list[str]:
    total = layers(config) or 0
    if listed := _listed_kinds(config):
        return listed[:total]
    if blocks := _blocks(config):
        return ["other" if block.get("no_op") or block.get("replace_with_linear") else "full" for block in blocks]
    linear = config.get("linear_attn_config")
    if isinstance(linear, dict) and isinstance(full := linear.get("full_attn_layers"), list):
        return ["full"] * len(full) + ["recurrent"] * (total - len(full))
    for key, other in (("full_attention_interval", "recurrent"), ("sliding_window_pattern", "sliding")):
        if interval := count(config, key):
            return ["full" if number % interval == 0 else other for number in range(1, total + 1)]
    return ["full"] * total
