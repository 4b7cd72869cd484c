# SPDX-License-Identifier: GPL-3.0-or-later
"""Sizes and mistakes are worked out from configs in the shapes of real models, with holes for weights."""

import os
import re
from pathlib import Path

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._models.checkpoint import read_model
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang import files, fit, pool
from sparse_checkpoint import write_checkpoint

H100, RTX_4090, RTX_6000 = 81_559, 24_576, 97_887
LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131_072,
}
UNGROUPED = LLAMA | {"num_key_value_heads": 32}
FP8 = LLAMA | {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}}
KIMI = LLAMA | {
    "num_hidden_layers": 61,
    "num_attention_heads": 64,
    "kv_lora_rank": 512,
    "qk_rope_head_dim": 64,
    "max_position_embeddings": 262_144,
    "quantization_config": {"quant_method": "compressed-tensors", "bits": 4},
}


def flags(line):
    return {name: value.split() for name, _equals, value in (word.partition("=") for word in line.split())}


@pytest.fixture
def folder(tmp_path):
    def write(config, gigabytes=1, name="model"):
        write_checkpoint(tmp_path / name, [{"model.layers.0.mlp.weight": int(gigabytes * 1e9)}], config)
        return tmp_path / name

    return write


def review(model, line, gpu=RTX_6000, **demands):
    hardware = fit.Hardware([gpu << 20] * 8, 1 << 40, 1 << 40)
    return fit.review(flags(f"model-path={model} {line}"), hardware, fit.Demands(**demands))


@pytest.mark.parametrize(
    ("config", "line", "expected"),
    [
        (LLAMA, "", 131_072),
        (LLAMA, "tp-size=4", 32_768),
        (LLAMA, "tp-size=16", 16_384),
        (LLAMA, "kv-cache-dtype=fp8_e4m3", 65_536),
        (KIMI, "tp-size=8", 70_272),
        (LLAMA | {"full_attention_interval": 4}, "", 32_768),
        (LLAMA | {"layer_types": ["sliding_attention", "full_attention"] * 16}, "swa-full-tokens-ratio=0.5", 98_304),
    ],
)
def test_bytes_per_token(folder, config, line, expected):
    assert pool.bytes_per_token(read_model(folder(config)), flags(line)) == expected


def logged_pool(name):
    if "GPUFLEET_TEST_DATA" not in os.environ:
        pytest.skip("GPUFLEET_TEST_DATA is not set")
    line = re.search(r"KV Cache is allocated.*", Path(os.environ["GPUFLEET_TEST_DATA"], "logs", name).read_text())[0]
    return int(re.search(r"#tokens: (\d+)", line)[1]), sum(map(float, re.findall(r"size: ([\d.]+) GB", line)))


@pytest.mark.parametrize(
    ("log", "config", "line"),
    [("rtx6000-kimi-tiny-kv-pool.log", KIMI, "tp-size=8"), ("1.0.1-h100-gated-start.log", UNGROUPED, "")],
)
def test_bytes_per_token_agree_with_real_logs(folder, log, config, line):
    tokens, gibibytes = logged_pool(log)
    each = pool.bytes_per_token(read_model(folder(config)), flags(line))
    assert tokens * each / 2**30 == pytest.approx(gibibytes, abs=0.015)


def test_the_estimate_agrees_with_a_real_log(folder):
    tokens, _size = logged_pool("1.0.1-h100-gated-start.log")
    found = review(folder(UNGROUPED, 14.52 * 1.0737), "mem-fraction-static=0.841", H100)
    assert found.kv_tokens == pytest.approx(tokens, rel=0.02)


def test_naming_the_stored_quantisation_shrinks_nothing(folder):
    with pytest.raises(Refused, match=r"need at least 219\.8 GiB"):
        review(folder(FP8, 236), "tp-size=2 quantization=fp8")


def test_fp8_at_load_halves_the_weights(folder):
    with pytest.raises(Refused, match=r"need at least 65\.7 GiB"):
        review(folder(LLAMA, 141), "tp-size=2 quantization=fp8", RTX_4090)


def test_a_draft_with_too_few_positions_is_refused_unless_that_is_allowed(folder):
    model, draft = folder(LLAMA, 16), folder(LLAMA | {"max_position_embeddings": 2048}, name="draft")
    line = f"speculative-algorithm=EAGLE speculative-draft-model-path={draft}"
    with pytest.raises(Refused, match="the draft has 2,048 positions, and the context is 131,072"):
        review(model, line)
    assert not review(model, f"{line} context-length=2048").warnings
    assert not review(model, line, env={"SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN": "1"}).warnings


def test_quantised_blocks_that_do_not_split_are_pointed_out(folder):
    model = folder(FP8 | {"moe_intermediate_size": 1280}, 100)
    assert "10 quantised blocks, which 4 ranks cannot share" in review(model, "tp-size=4").warnings[0]
    assert not review(model, "tp-size=2").warnings + review(model, "tp-size=4 ep-size=4").warnings


def test_a_starved_pool_is_foreseen_and_refused_where_its_check_would_fail(folder):
    model, line = folder(KIMI, 595), "tp-size=8 mem-fraction-static=0.74"
    assert "the KV pool will hold only about" in review(model, line).warnings[0]
    with pytest.raises(Refused, match=r"cannot exceed 22,\d+ tokens, for a context of 262,144"):
        review(model, line, judges_the_pool=True)
    assert not review(model, "tp-size=8 mem-fraction-static=0.9", judges_the_pool=True).warnings


def test_linear_heads_have_to_split_too(folder):
    hybrid = LLAMA | {"num_attention_heads": 24, "num_key_value_heads": 4, "linear_num_key_heads": 16}
    with pytest.raises(Refused, match=r"16 linear attention heads .* could be 1, 2, 4, 8$"):
        review(folder(hybrid), "tp-size=12")


def test_a_config_by_block(folder):
    config = {
        "architectures": ["DeciLMForCausalLM"],
        "num_attention_heads": 32,
        "layers_block_type": ["mamba", "attention", "moe"],
        "block_configs": [{"attention": {"n_heads_in_group": 8}}] * 3,
        "quantization_config": {"quantized_layers": {"a": {"quant_algo": "FP8"}, "b": {"quant_algo": "NVFP4"}}},
    }
    model = read_model(folder(config))
    assert (model.layers, model.kv_heads, model.quantization_bits) == (3, 4, 4)


@pytest.mark.parametrize(
    ("flag", "word", "path"),
    [
        ("chat-template", "/t/chat", "/t/chat"),
        ("chat-template", "chatml", None),
        ("lora-paths", "sql=/a/sql", "/a/sql"),
        ("lora-paths", '{"lora_name": "sql", "lora_path": "/a/sql"}', "/a/sql"),
        ("a-forks-own-table", "/etc/table.json", "/etc/table.json"),
        ("export-metrics-to-file-dir", "/var/m.json", None),
        ("served-model-name", "/models/old.gguf", None),
    ],
)
def test_files_that_will_be_read(flag, word, path):
    assert files.named({flag: [word]}) == ([(flag, path)] if path else [])
