# SPDX-License-Identifier: GPL-3.0-or-later
"""One host behind a gateway: with a model's only replica, and with two of them."""

from __future__ import annotations

import pytest

from lab.clients import Client
from lab.deployment import changed, finish
from lab.fleet import column, fresh_fleet
from lab.processes import wait_for


@pytest.fixture
def fleet(api):
    with fresh_fleet(1) as fresh:
        fresh.gateway["sglang_gateway_hold_seconds"] = 100
        fresh.want(api)
        fresh.deploy()
        yield fresh


def attempts(fleet):
    return [worker["resilience"]["max_retries"] for worker in fleet.workers().values()]


def test_requests_are_held_across_the_handover_and_its_rollback_and_only_then(fleet, api):
    (machine,) = fleet.machines
    fleet.want(changed(api, env={"LAB_HOLD": "/run/lab-hold"}))
    machine.host.shell("touch /run/lab-hold")
    with fleet.streams(api) as streams:
        run = fleet.start()
        machine.await_phase(run, "start")
        assert attempts(fleet) == [401]
        machine.host.shell("sleep 2; rm /run/lab-hold")
        finish(run)
    assert run.ok
    assert streams.failures == []
    assert column(run, "gateway") == ["held"]
    assert attempts(fleet) == [2]

    with fleet.streams(api) as streams:
        run = fleet.play("rollback")
    assert run.ok
    assert streams.failures == []
    assert (column(run, "revision"), column(run, "gateway")) == (["1"], ["held"])


def test_the_next_run_ends_a_hold_that_a_cancelled_one_left(fleet, api):
    (machine,) = fleet.machines
    fleet.want(changed(api, args={"label": "cancelled"}, env={"LAB_HOLD": "/run/lab-hold"}))
    machine.host.shell("touch /run/lab-hold")
    run = fleet.start()
    machine.await_phase(run, "start")
    run.kill()
    machine.host.shell("rm /run/lab-hold")
    machine.await_job()
    assert attempts(fleet) == [401]
    assert column(fleet.deploy(), "result") == ["unchanged"]
    assert attempts(fleet) == [2]


def test_two_replicas_on_one_host_take_turns_and_the_gateway_follows_their_model(fleet, api):
    twin = changed(api, name="twin", port=30001)
    fleet.want(api, twin)
    with fleet.streams(api) as streams:
        fleet.deploy()
    assert streams.failures == []

    fleet.want(*(changed(service, model="/lab/models/tiny-qwen") for service in (api, twin)))
    run = fleet.deploy("--extra-vars", '{"sglang_only": "api, twin"}')
    assert column(run, "gateway") == ["drained", "drained"]
    assert Client(fleet.url, api["api_key"]).chat(model="/lab/models/tiny-qwen").ok
    wait_for(lambda: {each["model_id"] for each in fleet.workers().values()} == {"/lab/models/tiny-qwen"}, "one model")
