# SPDX-License-Identifier: GPL-3.0-or-later
"""SmolLM2 is weak, and must still tell a harmless change from a harmful one."""

from __future__ import annotations

import json
import shlex
from pathlib import Path

import pytest

from lab.fleet import column
from lab.playbooks import host_variable
from lab.server import Server

INVENTORY = Path(__file__).parents[1] / "hosts.yml"
LLAMA_TEMPLATE = (
    "<|begin_of_text|>{% for each in messages %}<|start_header_id|>{{ each.role }}<|end_header_id|>\n\n"
    "{{ each.content }}<|eot_id|>{% endfor %}<|start_header_id|>assistant<|end_header_id|>\n\n"
)
# Each builds on the one before. An FP8 cache would need a CPU with AMX.
HARMLESS = [
    {"args": {"max-running-requests": 2}},
    {"args": {"max-running-requests": 32}},
    {"args": {"chunked-prefill-size": 64}},
    {"args": {"dtype": "bfloat16"}},
    {"args": {"kv-cache-dtype": "bfloat16"}},
    {"args": {"dtype": "float16", "kv-cache-dtype": "auto"}},
    {"args": {"dtype": "float32", "chunked-prefill-size": 512}},
    {"args": {"disable-radix-cache": True}},
    {"args": {"disable-radix-cache": False, "page-size": 16}},
    {"args": {"page-size": 1, "sampling-backend": "pytorch"}},
    {"args": {"model-impl": "transformers"}},
    {"args": {"model-impl": "auto", "max-prefill-tokens": 1024}},
    {"args": {"schedule-policy": "lpm", "stream-interval": 4}},
    {"args": {"context-length": 768, "max-total-tokens": 2048}},
    {"version": "0.5.23"},
    {"args": {"dtype": "bfloat16"}},
    {"args": {"dtype": "float32", "max-running-requests": 4}},
    {"version": "1.0.1"},
    {"env": {"OMP_NUM_THREADS": 2}},
    {"env": {"OMP_NUM_THREADS": 1}, "args": {"context-length": 1024, "random-seed": 7}},
]


@pytest.fixture(scope="module")
def server():
    return Server("smol", INVENTORY)


def spoil(server, way):
    python, *words = server.machine.argv(server.service)
    script = shlex.quote((Path(__file__).parent / "spoil.py").read_text())
    model = words[words.index("--model-path") + 1]
    server.machine.host.shell(f"{python} -c {script} {way} {model} /srv/{way} && chmod -R a+rX /srv/{way}")
    return f"/srv/{way}"


def nats(server):
    revisions = (server.machine.host.root / "var/lib/gpufleet/sglang/smol/revisions").glob("*")
    return json.loads(max(revisions, key=lambda path: int(path.stem)).read_text())["behaviour"]["nats"]


def assert_rolled_back(server, **changes):
    run = server.attempt(**changes)
    print(run.error.partition("The rollout stopped")[0])
    assert "failed in phase verify" in run.error and "is restored" in run.error
    assert "Paris" in server.client.message(max_tokens=20)["content"]


@pytest.mark.parametrize("way", ["noise", "hole", "swap"])
def test_damaged_weights_are_rolled_back(server, way):
    assert_rolled_back(server, model=spoil(server, way))


def test_a_wrong_template_is_rolled_back(server):
    server.machine.host.shell(f"printf %s {shlex.quote(LLAMA_TEMPLATE)} > /srv/llama.jinja")
    assert_rolled_back(server, args={"chat-template": "/srv/llama.jinja"})


def test_a_wrong_tokenizer_is_rolled_back(server):
    assert_rolled_back(server, args={"tokenizer-path": "/lab/models/tiny-plain"})


@pytest.mark.parametrize("changes", HARMLESS, ids=json.dumps)
def test_a_harmless_change_is_committed(server, changes):
    if version := changes.get("version"):
        changes = changes | {
            "runtime": host_variable("lab_runtime_0_5_23", "smol", INVENTORY) if version < "1" else None
        }
    run = server.change(**changes)
    print(f"{nats(server):.3f} nats; outage {column(run, 'outage')[0]}")
    assert {"generation", "sampling", "json_schema", "fingerprint"} <= server.machine.passed_checks(run)


def test_a_missing_adapter_is_refused_and_each_present_one_is_asked(server):
    pid, lora = server.pid, {"enable-lora": True, "lora-backend": "torch_native"}
    assert (
        "/srv/missing, which does not exist" in server.attempt(args=lora | {"lora-paths": ["coder=/srv/missing"]}).error
    )
    assert server.pid == pid
    run = server.change(args=lora | {"lora-paths": [f"coder={spoil(server, 'adapter')}"]}, env={"LAB_UNPINNED": 1})
    assert "lora" in server.machine.passed_checks(run)
