# SPDX-License-Identifier: GPL-3.0-or-later
"""A model, its flags and the hardware have to go together. Only what is certain is refused."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._errors import Refused
from .._models.checkpoint import Model, inspect, read_model
from . import pool
from .cures import KV_CURE, pool_is_starved
from .flags import Flags, number
from .pool import size

_GIB = 1 << 30
_HICACHE_RESERVE = 10 * _GIB
_USUAL_STATIC_FRACTION = 0.9
_OFFLOADING = ("cpu-offload-gb", "offload-group-size", "kt-weight-path", "ple-offload-embedding", "engram-config")
# Other loaders take their weights from elsewhere, or in a layout of their own.
_FROM_THE_FOLDER = ("auto", "safetensors", "pt", "fastsafetensors", "instanttensor", "runai_streamer", "mistral")
_LONGER_CONTEXT = "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN"
_USE_TARGET_STATES = ("EAGLE", "EAGLE3", "NEXTN", "DFLASH")


@dataclass(frozen=True)
class Hardware:
    gpu_bytes: Sequence[int]  # Where the service's GPUs are unknown, it is empty or has a 0.
    host_bytes: int  # The service could never have more.
    free_host_bytes: int


@dataclass(frozen=True)
class Finding:
    certain: bool
    message: str


@dataclass(frozen=True)
class Demands:
    """These parts of a service, beside its flags, decide what is a mistake."""

    env: Mapping[str, str] = field(default_factory=dict)
    min_kv_tokens: int | None = None
    # The check of the pool would fail the change.
    judges_the_pool: bool = False


@dataclass(frozen=True)
class Review:
    warnings: list[str]
    kv_tokens: int | None


def review(flags: Flags, hardware: Hardware, demands: Demands | None = None) -> Review:
    """Refuse what cannot work. A model that is no local folder is left to SGLang."""
    if not (model := _local(flags, "model-path", "load-format")):
        return Review([], None)
    draft = draft_of(flags)
    findings = assess(model, draft, flags, hardware, demands)
    if certain := [finding.message for finding in findings if finding.certain]:
        raise Refused("; ".join(certain))
    return Review([finding.message for finding in findings], kv_tokens(model, draft, flags, hardware))


def draft_of(flags: Flags) -> Model | None:
    return _local(flags, "speculative-draft-model-path", "speculative-draft-load-format")


def kv_tokens(model: Model, draft: Model | None, flags: Flags, hardware: Hardware) -> int | None:
    gpu = _gpu_bytes(flags, hardware)
    return pool.tokens(model, draft, flags, gpu) if gpu else None


def _gpu_bytes(flags: Flags, hardware: Hardware) -> int:
    """Return 0 where the GPUs' size says nothing."""
    is_elsewhere = flags.get("device") == ["cpu"] or any(name in flags for name in _OFFLOADING)
    return 0 if is_elsewhere else min(hardware.gpu_bytes, default=0)


def _local(flags: Flags, path_flag: str, format_flag: str) -> Model | None:
    path = Path("".join(flags.get(path_flag, [])))
    if not path.is_absolute() or path.is_file():
        return None
    loader = "".join(flags.get(format_flag) or flags.get("load-format") or ["auto"])
    return inspect(path) if loader in _FROM_THE_FOLDER else read_model(path)


def assess(
    model: Model, draft: Model | None, flags: Flags, hardware: Hardware, demands: Demands | None = None
) -> list[Finding]:
    demands = demands or Demands()
    findings = [*_heads(model, flags), *_blocks(model, flags), *_weights(model, draft, flags, hardware, demands)]
    findings += [*_draft(model, draft, flags), *_short_draft(model, draft, flags, demands.env)]
    if "json-model-override-args" in flags or "decrypted-config-file" in flags:
        # The config that we read is not the one that will be used.
        findings = [Finding(False, finding.message) for finding in findings]
    return [*findings, *_hicache(model, flags, hardware)]


def _heads(model: Model, flags: Flags) -> Iterator[Finding]:
    heads, kv_heads, tp = model.attention_heads, model.kv_heads, size(flags, "tp-size")
    # On the CPU, SGLang pads the heads.
    if not heads or flags.get("device") == ["cpu"]:
        return
    ranks = pool.attention_ranks(flags)

    def obstacle(ways: int) -> str | None:
        if heads % ways:
            return f"{heads} attention heads"
        if not (model.mla or not kv_heads or kv_heads % ways == 0 or ways % kv_heads == 0):
            return f"{kv_heads} KV heads"
        return next((f"{each} linear attention heads" for each in model.linear_heads if each % ways), None)

    if what := obstacle(ranks):
        fitting = ", ".join(str(ways * max(1, tp // ranks)) for ways in range(1, 17) if not obstacle(ways))
        yield Finding(True, f"the model's {what} cannot be split over {ranks} ranks; tp-size could be {fitting}")


def _blocks(model: Model, flags: Flags) -> Iterator[Finding]:
    """SGLang pads or replicates such layers for some models, so this is not certain."""
    for name, blocks in model.block_widths:
        ranks = max(1, size(flags, "tp-size") // (size(flags, "ep-size") if name.startswith("moe") else 1))
        if ranks > 1 and blocks % ranks:
            cure = "lower tp-size" + (", or raise ep-size" if name.startswith("moe") else "")
            yield Finding(False, f"its {name} is {blocks:g} quantised blocks, which {ranks} ranks cannot share: {cure}")


def _weights(
    model: Model, draft: Model | None, flags: Flags, hardware: Hardware, demands: Demands
) -> Iterator[Finding]:
    if not (each := _gpu_bytes(flags, hardware)):
        return
    count = size(flags, "tp-size") * size(flags, "pp-size")
    needed = pool.weight_bytes(model, flags) + (pool.weight_bytes(draft, flags) if draft else 0)
    sizes = f"the weights need at least {_gib(needed)}, and {count} GPU(s) of {_gib(each)} have {_gib(count * each)}"
    fraction = number(flags, "mem-fraction-static", _USUAL_STATIC_FRACTION)
    if needed > count * each:
        yield Finding(True, f"{sizes}: raise tp-size, or use a quantised model")
    elif needed > count * each * fraction:
        is_certain = "mem-fraction-static" in flags
        yield Finding(is_certain, f"{sizes}: at a mem-fraction-static of {fraction:g}, nothing is left for the KV pool")
    elif "max-total-tokens" not in flags and (context := _context(model, flags)):
        yield from _pool(pool.tokens(model, draft, flags, each), pool.most_tokens(model, flags, each), context, demands)


def _pool(likely: int | None, most: int | None, context: int, demands: Demands) -> Iterator[Finding]:
    def is_short(tokens: int | None) -> bool:
        floor = demands.min_kv_tokens
        return tokens is not None and (tokens < floor if floor else pool_is_starved(tokens, context))

    if is_short(most) and demands.judges_the_pool:
        yield Finding(True, f"the KV pool cannot exceed {most:,} tokens, for a context of {context:,}: {KV_CURE}")
    elif is_short(likely):
        yield Finding(
            False, f"the KV pool will hold only about {likely:,} tokens, for a context of {context:,}: {KV_CURE}"
        )


def _context(model: Model, flags: Flags) -> int:
    return int(number(flags, "context-length", model.context_length or 0))


def _hicache(model: Model, flags: Flags, hardware: Hardware) -> Iterator[Finding]:
    if "enable-hierarchical-cache" not in flags:
        return
    split = size(flags, "tp-size") * size(flags, "pp-size")
    replicas = 1 if "enable-dp-attention" in flags else size(flags, "dp-size")
    ranks = max(1, split * replicas // size(flags, "nnodes"))
    stated = number(flags, "hicache-size", 0) * 1e9
    static = min(hardware.gpu_bytes, default=0) * number(flags, "mem-fraction-static", _USUAL_STATIC_FRACTION)
    # With neither a size nor a ratio, SGLang shrinks the pools to fit.
    each = stated or number(flags, "hicache-ratio", 0) * max(0, static - model.least_loaded_bytes / split)
    needed = each * ranks + _HICACHE_RESERVE
    pool = _gib(each) if stated else f"about {_gib(each)}"
    sizes = f"HiCache pins {pool} on each of {ranks} rank(s), {_gib(needed)} with the reserve"
    cure = f"lower hicache-{'size' if stated else 'ratio'}"
    if each and needed > hardware.host_bytes:
        yield Finding(bool(stated), f"{sizes}, and the host has {_gib(hardware.host_bytes)}: {cure}")
    elif each and needed > hardware.free_host_bytes:
        free = _gib(hardware.free_host_bytes)
        yield Finding(False, f"{sizes}, and {free} are free now: unless the old server frees the rest, {cure}")


def _draft(model: Model, draft: Model | None, flags: Flags) -> Iterator[Finding]:
    algorithm = "".join(flags.get("speculative-algorithm", [])).upper()
    named = "speculative-draft-model-path" in flags
    if named and not algorithm:
        yield Finding(False, "the draft model is not used, because speculative-algorithm is not set")
    elif not named and algorithm in _USE_TARGET_STATES:
        cure = "set speculative-draft-model-path"
        if algorithm in ("EAGLE3", "DFLASH"):
            yield Finding(not model.mtp, f"{algorithm} needs a draft model: {cure}")
        elif not model.mtp:
            # Declared layers may be stored under names that we do not know.
            yield Finding(not model.mtp_declared, f"{algorithm} needs MTP layers, and the weights show none: {cure}")
    elif draft:
        yield from _mismatch(model, draft, algorithm)


def _short_draft(model: Model, draft: Model | None, flags: Flags, env: Mapping[str, str]) -> Iterator[Finding]:
    algorithm, context = "".join(flags.get("speculative-algorithm", [])).upper(), _context(model, flags)
    is_allowed = env.get(_LONGER_CONTEXT, "").lower() in ("1", "true", "yes")
    if draft and algorithm and 0 < (draft.context_length or 0) < context and not is_allowed:
        is_certain = algorithm in ("EAGLE", "EAGLE3", "STANDALONE") and not draft.scales_its_positions
        sizes = f"the draft has {draft.context_length:,} positions, and the context is {context:,}"
        yield Finding(is_certain, f"{sizes}: lower context-length, or set {_LONGER_CONTEXT}: 1 in env")


def _mismatch(model: Model, draft: Model, algorithm: str) -> Iterator[Finding]:
    made_for = draft.target_hidden_size or draft.hidden_size
    if algorithm in _USE_TARGET_STATES and made_for and model.hidden_size and made_for != model.hidden_size:
        message = f"the draft was made for a model of hidden size {made_for}, and this one has {model.hidden_size}"
        yield Finding(True, message)
    ours, theirs = model.vocab_size, draft.vocab_size
    if ours and theirs and ours != theirs:
        # Sizes of one family are padded differently, and an EAGLE draft may keep only the common tokens.
        certain = algorithm == "STANDALONE" and abs(ours - theirs) > ours // 50
        yield Finding(certain, f"the draft has a vocabulary of {theirs:,} tokens, and the model one of {ours:,}")


def _gib(size: float) -> str:
    return f"{size / _GIB:,.1f} GiB"
