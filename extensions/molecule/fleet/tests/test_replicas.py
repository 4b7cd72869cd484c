# SPDX-License-Identifier: GPL-3.0-or-later
"""Three replicas of one model."""

from __future__ import annotations

import pytest

from lab.deployment import changed, finish
from lab.fleet import column, fresh_fleet


@pytest.fixture(scope="module")
def shared():
    with fresh_fleet(3) as fresh, pytest.MonkeyPatch.context() as patch:
        # The playbook has to hold whatever the operator has configured.
        patch.setenv("ANSIBLE_STRATEGY", "free")
        yield fresh


@pytest.fixture
def fleet(shared, api):
    """All three serve with the label one, whatever was done to them before."""
    shared.want(changed(api, args={"label": "one"}))
    shared.deploy(sglang_batch_size="100%", sglang_force=True)
    return shared


def labels(fleet, service):
    return [argv[argv.index("--label") + 1] for argv in (machine.argv(service) for machine in fleet.machines)]


def test_a_canary_then_a_batch_and_no_request_fails(fleet, api):
    fleet.want(changed(api, args={"label": "new"}))
    with fleet.streams(api) as streams:
        run = fleet.deploy(sglang_batch_size="100%")
    assert streams.failures == []
    assert column(run, "batch") == ["1", "2", "2"]
    assert column(run, "gateway") == ["drained"] * 3
    assert labels(fleet, api) == ["new"] * 3
    workers = fleet.workers().values()
    assert [(each["model_id"], each["resilience"]) for each in workers] == [(api["model"], {"max_retries": 2})] * 3


def test_a_typo_for_the_last_host_is_found_before_the_first_is_changed(fleet, api):
    before = fleet.pids(api)
    fleet.want(changed(api, args={"label": "never"}))
    fleet.services[2] = [changed(api, args={"lable": "never"})]
    run = fleet.play()
    assert not run.ok
    assert column(run, "result") == ["pending", "pending", "failed"]
    assert fleet.pids(api) == before


def test_a_bad_canary_is_restored_and_nobody_follows_it(fleet, api):
    before = fleet.pids(api)
    fleet.want(changed(api, env={"LAB_FAULT": "die_on_long_prompt"}))
    with fleet.streams(api) as streams:
        run = fleet.play(sglang_batch_size=2)
    assert not run.ok
    assert streams.failures == []
    assert column(run, "result") == ["failed", "pending", "pending"]
    assert fleet.pids(api)[1:] == before[1:]
    assert fleet.ready() == set(fleet.urls(api))


def test_one_failure_in_a_batch_reverts_the_changed_hosts_if_asked(fleet, api):
    fleet.want(changed(api, args={"label": "two"}))
    fleet.services[2] = [changed(api, args={"label": "two"}, env={"LAB_FAULT": "die_loading"})]
    with fleet.streams(api) as streams:
        run = fleet.play(sglang_batch_size=2, sglang_revert_on_failure="yes")
    assert not run.ok
    assert streams.failures == []
    assert column(run, "result") == ["reverted", "reverted", "failed"]
    assert labels(fleet, api) == ["one"] * 3


def test_a_dead_replica_that_the_limit_hides_keeps_a_live_one_in(fleet, api):
    before = fleet.pids(api)[1]
    fleet.want(changed(api, args={"label": "three"}))
    fleet.machines[2].host.shell("systemctl stop sglang-api")
    for gateway in (fleet.gateway, None):
        fleet.gateway, kept = gateway, fleet.gateway
        run = fleet.play("rollout", "--limit", fleet.names[1], sglang_min_replicas="2")
        fleet.gateway = kept
        assert "would leave 1 live replicas" in run.error
        assert fleet.pids(api)[1] == before
        assert fleet.urls(api)[1] in fleet.ready()


def test_a_host_that_vanishes_in_its_batch_stops_the_rollout(fleet, api, request):
    """A dead replica is the canary; the host that carries the gateway comes last."""
    service = changed(api, args={"label": "four"}, env={"LAB_HOLD": "/run/lab-hold"})
    fleet.want(service)
    first, victim, canary = fleet.machines
    canary.host.shell("systemctl stop sglang-api")
    before = first.pid(api)
    victim.host.shell("touch /run/lab-hold")
    with fleet.streams(api) as streams:
        run = fleet.start("rollout", "--extra-vars", f"sglang_group={':'.join(reversed(fleet.names))}")
        victim.await_phase(run, "start")
        victim.host.kill()
        request.addfinalizer(victim.host.boot)
        finish(run)
    assert not run.ok
    assert streams.failures == []
    assert column(run, "result") == ["changed", "unreachable", "pending"]
    assert first.pid(api) == before
    assert fleet.ready() == {fleet.urls(api)[0], fleet.urls(api)[2]}


def test_an_extra_variable_cannot_choose_another_operation_or_skip_the_canary(fleet, api):
    before = fleet.pids(api)
    fleet.want(changed(api, args={"label": "steered"}))
    for playbook, operation in (("rollout", "rollback"), ("rollout", "prepare"), ("verify", "apply")):
        run = fleet.play(playbook, "--extra-vars", f"sglang_operation={operation}")
        assert not run.ok
        assert "is for the role sglang" in run.output
    assert fleet.pids(api) == before
    assert column(fleet.deploy("--extra-vars", "sglang_operation=apply"), "batch") == ["1", "2", "3"]
