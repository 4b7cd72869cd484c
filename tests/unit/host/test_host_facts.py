# SPDX-License-Identifier: GPL-3.0-or-later
import os
import socket

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils import _files
from ansible_collections.gpufleet.inference.plugins.module_utils._digest import fingerprint
from ansible_collections.gpufleet.inference.plugins.module_utils._host import memory, pagecache, sockets
from ansible_collections.gpufleet.inference.plugins.module_utils._host.processes import Work
from ansible_collections.gpufleet.inference.plugins.module_utils._secrets import (
    Redactor,
    secrets_in,
    without_assigned_secrets,
)

MIB = 1 << 20


def test_a_containers_limit_bounds_the_memory_and_its_cache_counts_as_free(tmp_path):
    files = {
        "proc/meminfo": "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n",
        "proc/self/cgroup": "0::/system.slice/a.service\n",
        "sys/fs/cgroup/memory.max": "5000",
        "sys/fs/cgroup/memory.current": "4000",
        "sys/fs/cgroup/memory.stat": "active_file 1000\ninactive_file 500\nshmem 900\n",
        "sys/fs/cgroup/system.slice/memory.max": "max",
    }
    for name, text in files.items():
        _files.write(tmp_path / name, text)
    assert (memory.limit(tmp_path), memory.available(tmp_path)) == (5000, 2500)


def test_warming_stops_at_its_budget_and_skips_what_is_resident(tmp_path):
    files = [tmp_path / "first", tmp_path / "empty", tmp_path / "second"]
    for path, size in zip(files, (9 * MIB, 0, 9 * MIB), strict=True):
        path.write_bytes(b"w" * size)
    budget = pagecache.cost(files[0]) * 4 // 3
    assert pagecache.warm(files, budget, print) == pagecache.Warmth(total=18 * MIB, warm=12 * MIB, read=0)


def test_warming_reads_what_is_not_resident(tmp_path):
    shard = tmp_path / "shard"
    shard.touch()
    os.truncate(shard, 5 * MIB + 1)
    assert pagecache.warm([shard], 99 * MIB, print).read > 0
    assert pagecache.warm([shard], 99 * MIB, print).read == 0


def test_a_listener_is_traced_to_its_process():
    with socket.create_server(("127.0.0.1", 0)) as server:
        (found,) = [each for each in sockets.on_port(server.getsockname()[1]) if each.listening]
        assert found.address == "127.0.0.1"
        assert sockets.held_by([os.getpid()], [found]) == [found]
        assert f"PID {os.getpid()}" in found.holder()


def test_reading_and_compiling_are_progress_and_a_trickle_is_not():
    assert Work(read=64 * MIB).exceeds(Work())
    assert Work(compiling=1).exceeds(Work())
    assert not Work(read=MIB, resident=MIB).exceeds(Work())


def test_a_fingerprint_sees_a_rewritten_file_but_not_bytecode(tmp_path):
    _files.write(tmp_path / "a.py", "one")
    before = fingerprint(str(tmp_path))
    _files.write(tmp_path / "__pycache__/a.pyc", "compiled")
    assert fingerprint(str(tmp_path)) == before
    _files.write(tmp_path / "a.py", "three")
    assert fingerprint(str(tmp_path)) != before


@pytest.mark.parametrize(
    ("secret", "text", "shown"),
    [
        ("sk-long-enough", "api_key='xsk-long-enoughx'", "api_key='x********x'"),
        ('with"a\\quote', '{"k": "with\\"a\\\\quote"}', '{"k": "********"}'),
        ("1", "key 1 on 127.0.0.1, SGLang 1.0.1", "key ******** on 127.0.0.1, SGLang 1.0.1"),
        ("", "http://me:word@proxy.example:80/", "http://********@proxy.example:80/"),
        ("", '{"secret_key": "abc", "size": "1"}', '{"secret_key": "********", "size": "1"}'),
    ],
)
def test_secrets_are_hidden_and_the_rest_stays_readable(secret, text, shown):
    redact = Redactor()
    redact.add([secret])
    assert redact({"lines": [text]}) == {"lines": [shown]}


def test_a_line_of_a_unit_is_cut_at_its_secret():
    assert without_assigned_secrets("Environment=A=1 HF_TOKEN=abc B=2") == "Environment=A=1 HF_TOKEN=********"


def test_a_switch_or_a_tokenizers_token_is_no_secret():
    assert secrets_in({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "HF_TOKEN": "hf_x", "MAX_TOKENS": "9"}) == ["hf_x"]
    assert Redactor()('{"eos_token": "</s>"}') == '{"eos_token": "</s>"}'


def test_secret_variables_are_told_from_those_that_count_tokens():
    secret = [
        "HF_TOKEN_RO",
        "HF_TOKEN2",
        "PGPASSWORD",
        "API_KEYS",
        "AUTHORIZATION",
        "S3_ACCESSKEY",
        "SGLANG_AUTH_TOKEN",
    ]
    plain = ["SGLANG_INIT_NEW_TOKEN_RATIO", "TOKENIZERS_PARALLELISM", "MAX_TOKENS", "KEYBOARD"]
    assert secrets_in({name: name for name in secret + plain}) == secret
