# SPDX-License-Identifier: GPL-3.0-or-later
"""SGLang gives the KV pool what its static share of a GPU has left beside the weights. That is estimated here."""

from __future__ import annotations

import math
import re

from .._models.checkpoint import Model
from .flags import Flags, number, value_of

_MIB = 1 << 20
# The driver and the CUDA context have taken this before SGLang looks, and NCCL this too.
_CONTEXT, _NCCL = 1150 * _MIB, 330 * _MIB
_SLIDING_SHARE, _STATE_SHARE = 0.8, 0.9
_VISION_SHARE = 0.93
_PREFILL_GRAPHS = 600 * _MIB
# Up to so many GiB, a GPU gets this chunk of prefill and this largest batch, below and from a tp-size of 4.
_BY_MEMORY = ((20, 2048, 8, 8), (60, 4096, 128, 160), (160, 8192, 256, 512), (math.inf, 16384, 512, 512))


def size(flags: Flags, name: str) -> int:
    return max(1, int(number(flags, name, 1)))


def attention_ranks(flags: Flags) -> int:
    groups = size(flags, "dp-size" if "enable-dp-attention" in flags else "attn-dp-size") * size(flags, "attn-cp-size")
    return max(1, size(flags, "tp-size") // groups)


def weight_bytes(model: Model, flags: Flags, flag: str = "quantization") -> int:
    """Return the least that the weights take once they are loaded, on all GPUs together."""
    method, stored = value_of(flags, flag) or value_of(flags, "torchao-config") or "", model.quantization_bits or 16
    # A method of unknown width may get down to 4 bits, unless it only names how the weights are stored.
    wanted = 8 if re.search(r"(?:fp|int|^w)8", method) and not re.search(r"4", method) else 4
    if not method or (model.quantization and not re.search(r"(?:fp|int)4", method)):
        wanted = stored
    return model.embedding_bytes + (model.least_loaded_bytes - model.embedding_bytes) * min(wanted, stored) // stored


def bytes_per_token(model: Model, flags: Flags) -> int | None:
    """Return what a token takes on each GPU."""
    if not (cache := model.cache):
        return None
    dtype = value_of(flags, "kv-cache-dtype") or "auto"
    dtype = (value_of(flags, "dtype") or "auto") if dtype == "auto" else dtype
    # Four bits come with a scale of one byte for every 16 values.
    each = 9 / 16 if "fp4" in dtype else 1 if "fp8" in dtype else 4 if dtype in ("float32", "float") else 2
    share = 1 if "disable-hybrid-swa-memory" in flags else number(flags, "swa-full-tokens-ratio", _SLIDING_SHARE)
    layers = cache.full_layers + cache.sliding_layers * (share if cache.full_layers else 1)
    per_layer = math.ceil(cache.heads / attention_ranks(flags)) * cache.width * each + cache.index_bytes
    return round(layers * per_layer / size(flags, "pp-size"))


def static_fraction(model: Model, flags: Flags, gpu: int) -> float:
    """Return mem-fraction-static, or about what SGLang 1.0 chooses."""
    chunk, *batches = next(row[1:] for row in _BY_MEMORY if gpu < row[0] * 2**30)
    batch = number(flags, "max-running-requests", batches[size(flags, "tp-size") >= 4])
    chunked = number(flags, "chunked-prefill-size", chunk)
    tokens = max(chunked if chunked > 0 else number(flags, "max-prefill-tokens", 16384), 2048)
    reserved = (512 + 1.5 * tokens + 128 * size(flags, "tp-size") * size(flags, "pp-size") + 2 * batch) * _MIB
    reserved += 1536 * _MIB if model.mla else _PREFILL_GRAPHS
    chosen = 1 - max(reserved, 10 << 30 if gpu > 60 << 30 else 0) / gpu
    return number(flags, "mem-fraction-static", chosen * (_VISION_SHARE if model.has_vision else 1))


def tokens(model: Model, draft: Model | None, flags: Flags, gpu: int) -> int | None:
    """Estimate the pool on GPUs of this size."""
    if not (each := bytes_per_token(model, flags)) or not model.least_loaded_bytes:
        return None
    tp, ranks = size(flags, "tp-size"), size(flags, "tp-size") * size(flags, "pp-size")
    weights = weight_bytes(model, flags) + model.whole_bytes * (tp - 1) + model.other_bytes * ranks
    if draft:
        weights += weight_bytes(draft, flags, "speculative-draft-model-quantization")
        each += bytes_per_token(draft, flags) or 0
    elif "speculative-algorithm" in flags and model.mtp and model.cache:
        weights += model.mtp_bytes
        each += each // (model.cache.full_layers + model.cache.sliding_layers)
    weights *= 2 if value_of(flags, "dtype") in ("float32", "float") else 1
    room = (gpu - _CONTEXT - _NCCL * (tp > 1)) * static_fraction(model, flags, gpu) - weights / ranks
    if model.cache and model.cache.recurrent_layers:
        room /= 1 + number(flags, "mamba-full-memory-ratio", _STATE_SHARE)
    return int(max(0, min(room / each, number(flags, "max-total-tokens", math.inf))))


def most_tokens(model: Model, flags: Flags, gpu: int) -> int | None:
    """Return a number that the pool cannot exceed, where one is known."""
    each, cache = bytes_per_token(model, flags), model.cache
    # A checkpoint's own quantisation may choose a smaller type for the cache.
    is_typed = "kv-cache-dtype" in flags or model.quantization in (None, "compressed-tensors")
    if not (each and cache and is_typed and "mem-fraction-static" in flags) or cache.sliding_layers:
        return None
    ranks = size(flags, "tp-size") * size(flags, "pp-size")
    return int(max(0, gpu * number(flags, "mem-fraction-static", 1) - weight_bytes(model, flags) / ranks) / each)
