# SPDX-License-Identifier: GPL-3.0-or-later
"""A model is described from its config and the headers of its shards."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._errors import Refused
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
    layers = _count(text, "num_hidden_layers", "n_layer", "n_layers", "num_layers")
    heads = _count(text, "num_attention_heads", "n_head", "n_heads")
    with well_formed(f"the quantization config of {folder}"):
        method, bits = _quantization(folder, text)
    mtp, least = _sort_tensors(weights, layers)
    return Model(
        folder=str(folder),
        architecture=next(iter(architectures(config)), None),
        model_type=config.get("model_type"),
        dtype=text.get("dtype") or text.get("torch_dtype"),
        quantization=method,
        quantization_bits=bits,
        context_length=_count(text, "max_position_embeddings", "n_positions", "seq_length", "max_seq_len"),
        layers=layers,
        hidden_size=_count(text, "hidden_size", "n_embd", "dim"),
        target_hidden_size=_count(text, "target_hidden_size", "backbone_hidden_size"),
        vocab_size=_count(text, "vocab_size"),
        attention_heads=heads,
        kv_heads=_count(text, "num_key_value_heads", "n_kv_heads", "multi_query_group_num", "num_attention_groups")
        or heads,
        mla=bool(text.get("kv_lora_rank")),
        mtp=mtp,
        mtp_declared=any(_MTP.search(key) and value for key, value in text.items()),
        size_bytes=weights.size,
        least_loaded_bytes=least,
        shards=len(weights.files),
        problems=(*weights.problems, *unusable),
    )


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


def _count(config: dict[str, Any], *names: str) -> int | None:
    return next((config[name] for name in names if isinstance(config.get(name), int) and config[name] > 0), None)


def _quantization(folder: Path, config: dict[str, Any]) -> tuple[str | None, int | None]:
    settings = config.get("quantization_config") or read_json(folder / "hf_quant_config.json").get("quantization") or {}
    method = settings.get("quant_algo") or settings.get("quant_method")
    groups = (settings.get("config_groups") or {}).values()
    weights = [group.get("weights") or {} for group in groups if isinstance(group, dict)]
    stated = [_count(each, "bits", "w_bit", "num_bits") for each in (settings, *weights)]
    named = re.search(r"(?:fp|int)([48])", str(method).lower())
    return method and str(method).lower(), min(filter(None, stated), default=int(named[1]) if named else None)


def _sort_tensors(weights: Weights, layers: int | None) -> tuple[bool, int]:
    """Return whether there are MTP tensors, and the bytes of the tensors that are always loaded."""
    mtp, total = False, 0
    # Nearly all tensors of a large model are experts, so each group of them is judged once.
    groups: Counter[str] = Counter()
    for name, (dtype, size) in weights.tensors.items():
        groups[name.partition("experts.")[0]] += size // 2 if dtype == "F32" else size
    for group, size in groups.items():
        if _OTHER_MODALITY.search(group):
            continue
        # DeepSeek and GLM keep their MTP layer after the last ordinary one.
        layer = _LAYER.search(group)
        if _MTP.search(group) or (layers and layer and int(layer[1]) >= layers):
            mtp = True
        else:
            total += size
    return mtp, total
