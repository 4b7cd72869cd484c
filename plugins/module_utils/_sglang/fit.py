# SPDX-License-Identifier: GPL-3.0-or-later
"""A model, its flags and the hardware have to go together. Only what is certain is refused."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._errors import Refused
from .._models.checkpoint import Model, inspect, read_model
from .flags import Flags, number

_GIB = 1 << 30
_HICACHE_RESERVE = 10 * _GIB
_USUAL_STATIC_FRACTION = 0.9
_OFFLOADING = ("cpu-offload-gb", "offload-group-size", "kt-weight-path", "ple-offload-embedding", "engram-config")
# Other loaders take their weights from elsewhere, or in a layout of their own.
_FROM_THE_FOLDER = ("auto", "safetensors", "pt", "fastsafetensors", "instanttensor", "runai_streamer", "mistral")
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


def review(flags: Flags, hardware: Hardware) -> list[str]:
    """Refuse what cannot work, and return warnings. A model that is no local folder is left to SGLang."""
    model = _local(flags, "model-path", "load-format")
    draft = _local(flags, "speculative-draft-model-path", "speculative-draft-load-format")
    findings = assess(model, draft, flags, hardware) if model else []
    if certain := [finding.message for finding in findings if finding.certain]:
        raise Refused("; ".join(certain))
    return [finding.message for finding in findings]


def _local(flags: Flags, path_flag: str, format_flag: str) -> Model | None:
    path = Path("".join(flags.get(path_flag, [])))
    if not path.is_absolute() or path.is_file():
        return None
    loader = "".join(flags.get(format_flag) or flags.get("load-format") or ["auto"])
    return inspect(path) if loader in _FROM_THE_FOLDER else read_model(path)


def assess(model: Model, draft: Model | None, flags: Flags, hardware: Hardware) -> list[Finding]:
    findings = [*_heads(model, flags), *_weights(model, draft, flags, hardware), *_draft(model, draft, flags)]
    if "json-model-override-args" in flags or "decrypted-config-file" in flags:
        # The config that we read is not the one that will be used.
        findings = [Finding(False, finding.message) for finding in findings]
    return [*findings, *_hicache(model, flags, hardware)]


def _heads(model: Model, flags: Flags) -> Iterator[Finding]:
    heads, kv_heads, tp = model.attention_heads, model.kv_heads, _size(flags, "tp-size")
    # On the CPU, SGLang pads the heads.
    if not heads or flags.get("device") == ["cpu"]:
        return
    groups = _size(flags, "dp-size" if "enable-dp-attention" in flags else "attn-dp-size") * _size(
        flags, "attn-cp-size"
    )
    ranks = max(1, tp // groups)

    def kv_splits(ways: int) -> bool:
        return model.mla or not kv_heads or kv_heads % ways == 0 or ways % kv_heads == 0

    if heads % ranks or not kv_splits(ranks):
        what = f"{heads} attention heads" if heads % ranks else f"{kv_heads} KV heads"
        fitting = ", ".join(str(ways * groups) for ways in range(1, 17) if heads % ways == 0 and kv_splits(ways))
        yield Finding(True, f"the model's {what} cannot be split over {ranks} ranks; tp-size could be {fitting}")


def _weights(model: Model, draft: Model | None, flags: Flags, hardware: Hardware) -> Iterator[Finding]:
    each = min(hardware.gpu_bytes, default=0)
    if not each or flags.get("device") == ["cpu"] or any(name in flags for name in _OFFLOADING):
        return
    count = _size(flags, "tp-size") * _size(flags, "pp-size")
    needed = model.least_loaded_bytes + (draft.least_loaded_bytes if draft else 0)
    if {"quantization", "torchao-config"} & set(flags) and (model.quantization_bits or 16) > 4:
        # Quantising while loading gets down to 4 bits at best.
        needed = needed * 4 // (model.quantization_bits or 16)
    sizes = f"the weights need at least {_gib(needed)}, and {count} GPU(s) of {_gib(each)} have {_gib(count * each)}"
    fraction = number(flags, "mem-fraction-static", _USUAL_STATIC_FRACTION)
    if needed > count * each:
        yield Finding(True, f"{sizes}: raise tp-size, or use a quantised model")
    elif needed > count * each * fraction:
        yield Finding(False, f"{sizes}: at a mem-fraction-static of {fraction:g}, nothing is left for the KV pool")


def _hicache(model: Model, flags: Flags, hardware: Hardware) -> Iterator[Finding]:
    if "enable-hierarchical-cache" not in flags:
        return
    split = _size(flags, "tp-size") * _size(flags, "pp-size")
    replicas = 1 if "enable-dp-attention" in flags else _size(flags, "dp-size")
    ranks = max(1, split * replicas // _size(flags, "nnodes"))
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


def _size(flags: Flags, name: str) -> int:
    return max(1, int(number(flags, name, 1)))


def _gib(size: float) -> str:
    return f"{size / _GIB:,.1f} GiB"
