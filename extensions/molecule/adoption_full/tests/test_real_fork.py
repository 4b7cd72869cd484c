# SPDX-License-Identifier: GPL-3.0-or-later
"""Taking over real SGLang, patched, from the operator's own environment; and upgrading its command line."""

from __future__ import annotations

import shlex

import pytest

from lab.adoption import PYTHON, Takeover
from lab.deployment import changed
from lab.hosts import Host
from lab.playbooks import host_variable

UNIT = "sglang-k26-ddtree.service"
FORK = """
runtime=$(ls -d /opt/gpufleet/runtimes/1.0.1-*/lib/python3*/site-packages | head -1)
python3 -m venv --without-pip /srv/env; own=$(echo /srv/env/lib/python3*/site-packages)
echo $runtime > $own/dependencies.pth; cp -a $runtime/sglang $runtime/sglang-*.dist-info $own
cat >> $own/sglang/srt/server_args.py <<'PATCH'

_add_cli_args = ServerArgs.add_cli_args


def _with_ddtree(parser):
    _add_cli_args(parser)
    parser.add_argument("--speculative-ddtree-budget", type=int)


ServerArgs.add_cli_args = staticmethod(_with_ddtree)
PATCH
"""
FILES = "find /srv/env -printf '%p %s %T@\\n' | sort | sha256sum"


@pytest.fixture(scope="module")
def cpu():
    return {"args": host_variable("lab_cpu_args", "lab1"), "env": host_variable("lab_cpu_env", "lab1")}


@pytest.fixture(scope="module")
def takeover(tmp_path_factory):
    machine = Takeover(Host("fork").create(), tmp_path_factory.mktemp("fork"))
    machine.build_runtime("1.0.1")
    yield machine
    machine.host.remove()


def test_a_patched_fork_is_adopted_changed_and_rolled_back(takeover, cpu):
    takeover.host.shell(FORK)
    flags = [word for name, value in cpu["args"].items() for word in [f"--{name}", str(value)][: 2 - (value is True)]]
    command = [PYTHON, "-m", "sglang.launch_server", "--model-path", "/lab/models/tiny-kimi", "--host", "0.0.0.0"]
    command += ["--tp", "1", "--speculative-ddtree-budget", "16", *flags]
    variables = " ".join(f"{name}={value}" for name, value in cpu["env"].items())
    pid = takeover.run_unit(
        UNIT, f"[Service]\nEnvironment={variables}\nExecStart={shlex.join(command)}", {"name": "fork"}
    )
    files, written = takeover.host.shell(FILES), takeover.host.shell(f"systemctl cat {UNIT}")

    entry = takeover.adopt()[1]["k26-ddtree"]
    assert not takeover.deploy(entry).changed
    assert takeover.pid(entry) == pid
    assert "</think>" in takeover.client(entry).message()["content"]

    parsed = changed(entry, reasoning_parser="kimi_k2", tool_call_parser="kimi_k2")
    run = takeover.deploy(parsed)
    assert "tool_calls_streamed" in run.output
    assert takeover.client(entry).message()["reasoning_content"]
    assert "--speculative-ddtree-budget" in takeover.argv(entry)
    assert "kimi_k2/kimi_k2" in takeover.play("status", parsed).output

    assert takeover.play("rollback", parsed).ok
    assert takeover.host.shell(f"systemctl cat {UNIT}") == written
    assert takeover.argv(entry) == command
    assert takeover.host.shell(FILES) == files
    takeover.host.shell(f"systemctl stop {UNIT}")


def test_everything_that_an_upgrade_breaks_is_named_in_one_run(takeover, cpu):
    dead = {
        "disable-cuda-graph": True,
        "cuda-graph-max-bs": 128,
        "enable-dp-attention": True,
        "mamba-scheduler-strategy": "extra_buffer",
        "stream-output": True,
        "max-loras-per-batch": 4,
    }
    old = {"name": "old", "model": "/lab/models/tiny-qwen", "version": "1.0.1", "port": 30001, **cpu}
    env = {"SGLANG_ENABLE_SPEC_V2": 1, "SGL_ENABLE_JIT_DEEPGEMM": 0}
    error = takeover.attempt(changed(old, args=dead, env=env, tool_call_parser="qwen25"), check=True).error
    advice = {
        "--disable-cuda-graph": "--disable-decode-cuda-graph",
        "--cuda-graph-max-bs": "--cuda-graph-max-bs-decode",
        "--enable-dp-attention": "--attn-dp-size",
        "--mamba-scheduler-strategy": "--mamba-radix-cache-strategy",
        "--stream-output": "unrecognized",
        "--max-loras-per-batch": "--max-device-loras",
        "qwen25": "Did you mean qwen",
        "SGLANG_ENABLE_SPEC_V2": "no longer read",
        "SGL_ENABLE_JIT_DEEPGEMM": "SGLANG_ENABLE_JIT_DEEPGEMM",
    }
    lines = error.splitlines()
    assert [name for name, text in advice.items() if not any(name in line and text in line for line in lines)] == []
