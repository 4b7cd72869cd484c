# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import json

import pytest
import yaml

from lab.processes import wait_for

VARIANTS = {
    "baseline": {},
    "one-at-a-time": {"args": {"max-running-requests": 1}},
    "broken": {"env": {"LAB_FAULT": "die_loading"}},
}


@pytest.mark.usefixtures("qwen")
def test_killed_comparison_is_run_again_and_ends_on_the_original(server, tmp_path):
    machine, service = server.machine, server.service
    state = machine.host.root / "var/lib/gpufleet/sglang/tiny/state.json"
    history, argv = json.loads(state.read_text())["history"], flags_of(server)
    options = {
        "sglang_compare_variants": VARIANTS,
        "sglang_compare_concurrency": [1, 8],
        "sglang_compare_benchmark": {"input_tokens": 64, "output_tokens": 32},
        "sglang_compare_output": str(tmp_path),
    }

    killed = machine.start("compare", service, **options)
    wait_for(lambda: "Measure one-at-a-time" in killed.output or killed.finished, "the second variant", 600)
    killed.kill()
    assert "--max-running-requests" in flags_of(server), killed

    run = machine.play("compare", service, **options)
    assert run.ok, run
    assert flags_of(server) == argv
    assert json.loads(state.read_text())["history"] == history
    server.assert_last_good_serves()

    (page,), (data,) = tmp_path.glob("*.html"), tmp_path.glob("*.json")
    result = json.loads(data.read_text())
    variants = {each["name"]: each for each in result["variants"]}
    assert [level["concurrency"] for level in variants["baseline"]["levels"]] == [1, 8]
    assert [winner["concurrency"] for winner in result["winners"]] == [1, 8]
    assert yaml.safe_load(variants["one-at-a-time"]["yaml"]) == {"args": service["args"] | {"max-running-requests": 1}}
    assert variants["one-at-a-time"]["status"] == "measured"
    assert "CUDA out of memory" in variants["broken"]["error"]
    assert page.read_text().count("<svg") == 3
    assert service["api_key"] not in page.read_text() + data.read_text()


def flags_of(server):
    """Without the gate, whose port differs at every start."""
    argv = server.machine.argv(server.service)
    return argv[: argv.index("--gated-launch-port")] if "--gated-launch-port" in argv else argv
