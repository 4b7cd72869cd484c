# SPDX-License-Identifier: GPL-3.0-or-later
"""A model is described from its config and the headers of its shards."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._errors import Refused
from . import attention
from .attention import Cache, count
from .documents import placeholder, read_json, well_formed
from .shards import Weights, read_weights

_PROBLEMS_SHOWN = 5
_TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer.model",
    "tiktoken.model",
    "tekken.json",
    "vocab.json",
    "merges.txt",
    "chat_template.jinja",
)
_MTP = re.compile(r"mtp|nextn")
_OTHER_MODALITY = re.compile(r"vis(?:ion|ual)|audio|talker|token2wav|code2wav|mm_projector")
_EMBEDDING = re.compile(r"embed_tokens|lm_head|\bwte\b")
_WHOLE = re.compile(r"\b(?:q_a_proj|kv_a_proj\w*|gate|router|indexer)\.|norm")
_LINEAR_HEADS = ("linear_num_key_heads", "linear_num_value_heads", "mamba_num_heads", "mamba_n_heads")
_WIDTHS = (
    *("intermediate_size", "moe_intermediate_size", "shared_expert_intermediate_size"),
    *("share_expert_dim", "shared_intermediate_size"),
)
_LAYER = re.compile(r"layers\.(\d+)\.")


@dataclass(frozen=True)
class Model:
    folder: str
    architecture: str | None = None
    model_type: str | None = None
    dtype: str | None = None
    quantization: str | None = None
    quantization_bits: int | None = None
    context_length: int | None = None
    layers: int | None = None
    hidden_size: int | None = None
    target_hidden_size: int | None = None  # A draft states this if its target's width differs from its own.
    vocab_size: int | None = None
    attention_heads: int | None = None
    kv_heads: int | None = None
    mla: bool = False
    mtp: bool = False  # The weights hold layers for multi-token prediction.
    mtp_declared: bool = False
    size_bytes: int = 0
    least_loaded_bytes: int = 0  # Any server must hold the text model, with float32 halved.
    # Of those bytes, these are never quantised at load, and these are whole on every rank.
    embedding_bytes: int = 0
    whole_bytes: int = 0
    # These are loaded only for other modalities, and for speculation.
    other_bytes: int = 0
    mtp_bytes: int = 0
    has_vision: bool = False
    scales_its_positions: bool = False
    linear_heads: tuple[int, ...] = ()
    # With weights quantised in blocks, the width of each kind of feed-forward layer is listed in blocks.
    block_widths: tuple[tuple[str, float], ...] = ()
    cache: Cache | None = None
    shards: int = 0
    problems: tuple[str, ...] = ()


def inspect(folder: Path) -> Model:
    """Read a model, and refuse one that cannot load."""
    model = read_model(folder)
    if model.problems:
        more = len(model.problems) - _PROBLEMS_SHOWN
        listed = "; ".join(model.problems[:_PROBLEMS_SHOWN]) + (f"; and {more} more" if more > 0 else "")
        raise Refused(f"the model {folder} is incomplete: {listed}")
    return model


def read_model(folder: Path) -> Model:
    """Read a model, and list what is wrong with its files in `problems`."""
    config = _read_config(folder)
    text = _text_config(config)
    weights = read_weights(folder)
    unusable = [f"{name} {problem}" for name in _TOKENIZER_FILES if (problem := placeholder(folder / name))]
    layers = attention.layers(text)
    heads = count(text, "num_attention_heads", "n_head", "n_heads")
    with well_formed(f"the quantization config of {folder}"):
        method, bits = _quantization(folder, text)
    sizes, hidden_size = _sizes(weights, layers), count(text, "hidden_size", "n_embd", "dim")
    return Model(
        folder=str(folder),
        architecture=next(iter(architectures(config)), None),
        model_type=config.get("model_type"),
        dtype=text.get("dtype") or text.get("torch_dtype"),
        quantization=method,
        quantization_bits=bits,
        context_length=count(text, "max_position_embeddings", "n_positions", "seq_length", "max_seq_len"),
        layers=layers,
        hidden_size=hidden_size,
        target_hidden_size=count(text, "target_hidden_size", "backbone_hidden_size"),
        vocab_size=count(text, "vocab_size"),
        attention_heads=heads,
        kv_heads=attention.kv_heads(text, heads),
        mla=bool(text.get("kv_lora_rank")),
        mtp="mtp" in sizes,
        mtp_declared=any(_MTP.search(key) and value for key, value in text.items()),
        size_bytes=weights.size,
        least_loaded_bytes=sizes["split"] + sizes["embedding"] + sizes["whole"],
        embedding_bytes=sizes["embedding"],
        whole_bytes=sizes["whole"],
        other_bytes=sizes["other"],
        mtp_bytes=sizes["mtp"],
        has_vision=isinstance(config.get("vision_config"), dict),
        scales_its_positions=bool(_rope_factor(text)),
        linear_heads=tuple(filter(None, (count(text, name) for name in _LINEAR_HEADS))),
        block_widths=_block_widths(text),
        cache=attention.cache(text, heads, hidden_size),
        shards=len(weights.files),
        problems=(*weights.problems, *unusable),
    )


def architecture_of(folder: Path) -> str:
    """Read it from the config alone, which spares the shards' headers."""
    return next(iter(architectures(_read_config(folder))), "")


def shape(folder: Path) -> str:
    """Return what a model shares with its fine-tunes, its quantisations and its damaged copies."""
    text = _text_config(_read_config(folder))
    sizes = attention.layers(text), count(text, "hidden_size", "n_embd", "dim"), count(text, "vocab_size")
    return f"{text.get('model_type')} {sizes}" if all(sizes) else ""


def _read_config(folder: Path) -> dict[str, Any]:
    if not folder.is_dir():
        raise Refused(f"{folder} is not a folder on this host")
    # Mistral's own format has params.json instead.
    config = read_json(folder / "config.json") or read_json(folder / "params.json")
    if not config:
        inner = next(folder.glob("snapshots/*/config.json"), None) or next(folder.glob("*/config.json"), None)
        raise Refused(f"{folder} has no config.json." + (f" Did you mean {inner.parent}?" if inner else ""))
    return config


def architectures(config: dict[str, Any]) -> list[str]:
    names = config.get("architectures") or []
    if not isinstance(names, list):
        raise Refused(f"architectures in config.json must be a list, not {names!r}")
    return list(map(str, names))


def _text_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of the language model, which a multimodal config nests."""
    for key in ("thinker_config", "text_config", "llm_config", "language_config"):
        if isinstance(config.get(key), dict):
            config = config | {name: value for name, value in config[key].items() if value is not None}
    return config


def _quantization(folder: Path, config: dict[str, Any]) -> tuple[str | None, int | None]:
    settings = config.get("quantization_config") or read_json(folder / "hf_quant_config.json").get("quantization") or {}
    method = settings.get("quant_algo") or settings.get("quant_method")
    groups = (settings.get("config_groups") or {}).values()
    weights = [group.get("weights") or {} for group in groups if isinstance(group, dict)]
    stated = [count(each, "bits", "w_bit", "num_bits") for each in (settings, *weights)]
    by_layer = [layer.get("quant_algo") for layer in (settings.get("quantized_layers") or {}).values()]
    named = [int(bits) for bits in re.findall(r"(?:fp|int|\bw)([48])", " ".join(map(str, [method, *by_layer])).lower())]
    return method and str(method).lower(), min(filter(None, stated), default=min(named, default=None))


def _rope_factor(config: dict[str, Any]) -> object:
    scaling = config.get("rope_scaling") or config.get("rope_parameters")
    return scaling.get("factor") if isinstance(scaling, dict) else None


def _block_widths(config: dict[str, Any]) -> tuple[tuple[str, float], ...]:
    block = (config.get("quantization_config") or {}).get("weight_block_size")
    if not (isinstance(block, list) and block and isinstance(block[0], int) and block[0] > 0):
        return ()
    return tuple((name, width / block[0]) for name in _WIDTHS if (width := count(config, name)))


def _sizes(weights: Weights, layers: int | None) -> Counter[str]:
    """Add the tensors' bytes up by how they are loaded."""
    # Nearly all tensors of a large model are experts, so each group of them is judged once.
    groups: Counter[str] = Counter()
    for name, (dtype, size) in weights.tensors.items():
        groups[name.partition("experts.")[0]] += size // 2 if dtype == "F32" else size
    sizes: Counter[str] = Counter()
    for group, size in groups.items():
        layer = _LAYER.search(group)
        if _OTHER_MODALITY.search(group):
            sizes["other"] += size
        # DeepSeek and GLM keep their MTP layer after the last ordinary one.
        elif _MTP.search(group) or (layers and layer and int(layer[1]) >= layers):
            sizes["mtp"] += size
        else:
            sizes["embedding" if _EMBEDDING.search(group) else "whole" if _WHOLE.search(group) else "split"] += size
    return sizes
