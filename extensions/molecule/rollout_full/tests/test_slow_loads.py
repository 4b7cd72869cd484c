# SPDX-License-Identifier: GPL-3.0-or-later
"""Real SGLang that takes its time."""

from __future__ import annotations

from lab.deployment import changed, finish
from lab.shim.lab_faults import SLOW_LOAD_SECONDS

STALL_TIMEOUT = SLOW_LOAD_SECONDS // 2


def test_hang_is_given_up_on(server):
    run = server.attempt(env={"LAB_FAULT": "hang_loading"}, stall_timeout=STALL_TIMEOUT)
    assert not run.ok
    assert "progress" in run.error
    server.assert_last_good_serves()


def test_slow_load_is_waited_for(server):
    machine = server.machine
    run = server.change(env={"LAB_FAULT": "load_slowly"}, stall_timeout=STALL_TIMEOUT)
    assert machine.events(run, "verify")[0]["time"] - machine.events(run, "start")[0]["time"] > SLOW_LOAD_SECONDS
    server.assert_last_good_serves()


def test_model_by_hub_id_is_downloaded_before_the_old_server_stops(server):
    machine, service = server.machine, changed(server.service, model="HuggingFaceTB/SmolLM2-135M-Instruct")
    run = machine.start("rollout", service)
    machine.await_phase(run, "standby")
    assert machine.host.shell("find /var/lib /var/cache -path '*SmolLM2*' -name model.safetensors")
    assert "tiny-kimi" in server.client.request("/model_info").json()["model_path"]
    assert finish(run).ok, run
    server.service = service
    assert "SmolLM2" in server.client.request("/v1/models").json()["data"][0]["id"]
    assert "Paris" in server.client.message(max_tokens=20)["content"]
