# SPDX-License-Identifier: GPL-3.0-or-later
import json
import os
import re
from pathlib import Path

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._models.checkpoint import inspect, read_model
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang.variables import dead_variables
from sparse_checkpoint import CONFIG, write_600_gb, write_checkpoint

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"
SHARDS = [{"model.layers.0.w": 1000}, {"model.layers.1.w": 1000}, {"model.layers.2.w": 1000}]


def bytes_read():
    return int(re.search(r"rchar: (\d+)", Path("/proc/thread-self/io").read_text())[1])


def test_600_gb_cost_only_their_headers(tmp_path):
    write_600_gb(tmp_path, tensors_per_shard=20)
    before = bytes_read()
    model = inspect(tmp_path)
    assert bytes_read() - before < 10_000_000
    assert (model.shards, model.least_loaded_bytes) == (200, 600 * 10**9)


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: (path.unlink(), path.symlink_to("gone")), "is missing"),
        (lambda path: os.truncate(path, path.stat().st_size - 1), "is truncated: "),
        (lambda path: os.truncate(path, 20), "is truncated within its header"),
        (lambda path: os.truncate(path, 0), "is truncated within its header"),
        (lambda path: path.write_text(POINTER), "is a Git LFS pointer"),
        (lambda path: path.write_bytes(bytes(2000)), "has a damaged header"),
        (lambda path: path.write_text("<html>Access denied</html>"), "is not a safetensors file"),
    ],
)
def test_bad_shard_is_named(tmp_path, index, damage, message):
    paths = write_checkpoint(tmp_path, SHARDS, index=index)
    damage(paths[1])
    with pytest.raises(Refused, match=f"incomplete: {paths[1].name} {message}"):
        inspect(tmp_path)


def test_tokenizer_pointer_and_absent_weights(tmp_path):
    write_checkpoint(tmp_path, [], index=False)
    (tmp_path / "tokenizer.json").write_text(POINTER)
    assert [problem[:26] for problem in read_model(tmp_path).problems] == [
        "it has no weight files",
        "tokenizer.json is a Git LF",
    ]


def test_files_outside_the_index_do_not_count(tmp_path):
    write_checkpoint(tmp_path, SHARDS)
    (tmp_path / "consolidated.safetensors").write_text(POINTER)
    assert inspect(tmp_path).shards == 3


def test_folder_above_the_model_gets_a_hint(tmp_path):
    write_checkpoint(tmp_path / "snapshots/abc", SHARDS)
    with pytest.raises(Refused, match=r"no config.json. Did you mean .*snapshots/abc"):
        inspect(tmp_path)


@pytest.mark.parametrize(
    ("tensor", "mtp"),
    [("mtp.layers.0.w", True), ("model.layers.61.eh_proj", True), ("vision_tower.layers.70.w", False)],
)
def test_mtp_and_vision_need_not_be_loaded(tmp_path, tensor, mtp):
    write_checkpoint(tmp_path, [*SHARDS, {tensor: 500}], {**CONFIG, "num_nextn_predict_layers": 1})
    model = inspect(tmp_path)
    assert (model.mtp, model.least_loaded_bytes) == (mtp, 3000)


@pytest.mark.skipif("GPUFLEET_TEST_DATA" not in os.environ, reason="GPUFLEET_TEST_DATA is not set")
def test_real_nested_config(tmp_path):
    config = json.loads(Path(os.environ["GPUFLEET_TEST_DATA"], "templates/kimi-k2.5.config.json").read_text())
    write_checkpoint(tmp_path, SHARDS, config)
    model = inspect(tmp_path)
    assert model.architecture == "KimiK25ForConditionalGeneration"
    assert (model.quantization, model.quantization_bits) == ("compressed-tensors", 4)
    assert (model.context_length, model.attention_heads, model.mla, model.mtp_declared) == (262_144, 64, True, False)


def test_dead_variables(tmp_path):
    (tmp_path / "srt").mkdir()
    (tmp_path / "srt/environ.py").write_text("SGLANG_LIVE_TOO = 1\n_DEPRECATED_ENVS = {'SGLANG_RETIRED': 1}")
    (tmp_path / "other.py").write_text("os.getenv('SGLANG_ELSEWHERE')")
    names = ["SGLANG_LIVE_TOO", "SGLANG_LIVE", "SGLANG_RETIRED", "SGLANG_ELSEWHERE", "NCCL_P2P_DISABLE"]
    assert dead_variables(tmp_path, names) == ["SGLANG_LIVE", "SGLANG_RETIRED"]


def test_shard_numbers_without_padding(tmp_path):
    for number, path in enumerate(write_checkpoint(tmp_path, SHARDS * 4, index=False), 1):
        path.rename(tmp_path / f"model-{number}-of-12.safetensors")
    assert inspect(tmp_path).shards == 12
    (tmp_path / "model-3-of-12.safetensors").unlink()
    assert read_model(tmp_path).problems == ("model-3-of-12.safetensors is missing",)


def test_windows_line_ends_in_the_config(tmp_path):
    write_checkpoint(tmp_path, SHARDS)
    clean = inspect(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(CONFIG, indent=1), newline="\r\n")
    assert inspect(tmp_path) == clean


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", json.dumps(CONFIG).encode("utf-8-sig"), "begins with a byte order mark"),
        ("config.json", json.dumps(CONFIG).encode("utf-16"), "not valid JSON in UTF-8"),
        ("config.json", b"[" * 100_000, "not valid JSON"),
        ("config.json", b'{"architectures": "Llama"}', "must be a list"),
        ("config.json", b'{"quantization_config": "fp8"}', "quantization config .* not in the usual form"),
        ("model.safetensors.index.json", b'{"weight_map": []}', "weight_map .* not in the usual form"),
        ("model.safetensors.index.json", b'{"weight_map": {"w": 1}}', "weight_map .* not in the usual form"),
        ("chat_template.jinja", POINTER.encode(), "chat_template.jinja is a Git LFS pointer"),
        ("other-1-of-999999.safetensors", b"", "more than 20,000 weight files"),
        ("model-00001-of-00003.safetensors", (10**8 + 1).to_bytes(8, "little"), "is not a safetensors file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_that_cannot_be_used_is_named(tmp_path, name, content, message):
    write_checkpoint(tmp_path, SHARDS, index=False)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(Refused, match=message):
        inspect(tmp_path)


def test_oversized_json_is_refused_unread(tmp_path):
    write_checkpoint(tmp_path, SHARDS)
    os.truncate(tmp_path / "config.json", 200_000_001)
    before = bytes_read()
    with pytest.raises(Refused, match="larger than 200 MB"):
        inspect(tmp_path)
    assert bytes_read() - before < 1_000_000


def test_snapshot_mounted_without_its_blobs(tmp_path):
    (tmp_path / "config.json").symlink_to("../../blobs/abc")
    with pytest.raises(Refused, match=r"config\.json is a link to \.\./\.\./blobs/abc, which is not there"):
        inspect(tmp_path)
