# SPDX-License-Identifier: GPL-3.0-or-later
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._models.checkpoint import Model
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang.fit import Hardware, assess, review
from sparse_checkpoint import write_checkpoint

GIB = 1 << 30
HOST = Hardware([96 * GIB] * 8, host_bytes=1000 * GIB, free_host_bytes=600 * GIB)
SMALL = Model("/m", attention_heads=24, kv_heads=4, hidden_size=4096, vocab_size=152_064, least_loaded_bytes=GIB)
HUGE = Model("/m", attention_heads=64, kv_heads=64, mla=True, least_loaded_bytes=550 * GIB)


def flags(line):
    return {name: value.split() for name, _equals, value in (word.partition("=") for word in line.split())}


def verdict(model, line, draft=None, hardware=HOST):
    findings = assess(model, draft, flags(line), hardware)
    return "; ".join(f"{'refuse' if finding.certain else 'warn'}: {finding.message}" for finding in findings)


@pytest.mark.parametrize(
    ("model", "line", "expected"),
    [
        (SMALL, "tp-size=8", ""),
        (
            SMALL,
            "tp-size=5",
            "refuse: the model's 24 attention heads cannot be split over 5 ranks; tp-size could be 1, 2, 4, 8, 12",
        ),
        (SMALL, "tp-size=6", "refuse: the model's 4 KV heads"),
        (replace(SMALL, mla=True), "tp-size=6", ""),
        (SMALL, "tp-size=16 attn-dp-size=2", ""),
        (SMALL, "tp-size=5 dp-size=5 enable-dp-attention", ""),
        (SMALL, "tp-size=5 device=cpu", ""),
        (SMALL, "tp-size=5 json-model-override-args={}", "warn: "),
        (HUGE, "tp-size=8", ""),
        (HUGE, "tp-size=4", "refuse: the weights need at least 550.0 GiB, and 4 GPU(s) of 96.0 GiB have 384.0 GiB"),
        (HUGE, "tp-size=4 dp-size=2", "refuse: the weights"),
        (HUGE, "tp-size=4 pp-size=2", ""),
        (HUGE, "tp-size=4 quantization=fp8", ""),
        (replace(HUGE, quantization_bits=4), "tp-size=4 quantization=awq", "refuse: the weights"),
        (HUGE, "tp-size=4 cpu-offload-gb=60", ""),
        (HUGE, "tp-size=8 mem-fraction-static=0.7", "refuse: the weights"),
        (HUGE, "tp-size=8 enable-hierarchical-cache", ""),
        (HUGE, "tp-size=8 enable-hierarchical-cache hicache-size=50", ""),
        (HUGE, "tp-size=8 enable-hierarchical-cache hicache-size=100", "warn: HiCache pins 93.1 GiB on each of 8"),
        (HUGE, "tp-size=8 enable-hierarchical-cache hicache-size=200", "refuse: HiCache"),
        (HUGE, "tp-size=8 nnodes=4 enable-hierarchical-cache hicache-size=200", ""),
        (HUGE, "tp-size=8 enable-hierarchical-cache hicache-ratio=10", "warn: HiCache pins about"),
        (HUGE, "tp-size=8 hicache-size=200", ""),
        (SMALL, "speculative-algorithm=EAGLE3", "refuse: EAGLE3 needs a draft model"),
        (SMALL, "speculative-algorithm=NEXTN", "refuse: NEXTN needs MTP layers"),
        (replace(SMALL, mtp_declared=True), "speculative-algorithm=NEXTN", "warn: NEXTN needs MTP layers"),
        (replace(SMALL, mtp=True), "speculative-algorithm=NEXTN", ""),
        (SMALL, "speculative-algorithm=DDTREE", ""),
        (SMALL, "speculative-draft-model-path=/d", "warn: the draft model is not used"),
    ],
)
def test_findings(model, line, expected):
    found = verdict(model, line)
    assert found.startswith(expected) and bool(found) == bool(expected)


@pytest.mark.parametrize(
    ("algorithm", "changes", "expected"),
    [
        ("EAGLE3", {}, ""),
        ("EAGLE3", {"hidden_size": 7168}, "refuse: the draft was made for a model of hidden size 7168"),
        ("EAGLE3", {"hidden_size": 1024, "target_hidden_size": 4096}, ""),
        ("STANDALONE", {"hidden_size": 896, "vocab_size": 151_936}, "warn: the draft has a vocabulary"),
        ("STANDALONE", {"vocab_size": 128_256}, "refuse: the draft has a vocabulary"),
    ],
)
def test_draft(algorithm, changes, expected):
    found = verdict(
        SMALL, f"speculative-algorithm={algorithm} speculative-draft-model-path=/d", replace(SMALL, **changes)
    )
    assert found.startswith(expected) and bool(found) == bool(expected)


def test_unknown_gpu_memory_refuses_nothing():
    assert verdict(HUGE, "tp-size=1", hardware=replace(HOST, gpu_bytes=[0])) == ""


def test_review_reads_the_folders(tmp_path):
    (shard,) = write_checkpoint(tmp_path, [{"w": 2}])
    assert review(flags(f"model-path={tmp_path} tp-size=8"), HOST).warnings == []
    with pytest.raises(Refused, match="64 attention heads"):
        review(flags(f"model-path={tmp_path} tp-size=3"), HOST)
    with pytest.raises(Refused, match="draft is not a folder"):
        review(flags(f"model-path={tmp_path} speculative-draft-model-path={tmp_path}/draft"), HOST)
    shard.unlink()
    with pytest.raises(Refused, match="is missing"):
        review(flags(f"model-path={tmp_path}"), HOST)
    assert review(flags(f"model-path={tmp_path} load-format=dummy"), HOST).warnings == []
    assert review(flags("model-path=org/not-downloaded tp-size=3"), HOST).warnings == []
