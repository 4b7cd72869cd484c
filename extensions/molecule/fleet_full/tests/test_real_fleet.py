# SPDX-License-Identifier: GPL-3.0-or-later
"""Real SGLang behind real SMG, with clients streaming throughout."""

from __future__ import annotations

from pathlib import Path

import pytest

from lab.clients import Client
from lab.deployment import Machine, changed, finish
from lab.fleet import Fleet, column
from lab.hosts import Host
from lab.playbooks import host_variable


@pytest.fixture(scope="module")
def old():
    (service,) = host_variable("sglang_services", "replica1", Path(__file__).parents[1] / "hosts.yml")
    return service


@pytest.fixture(scope="module")
def new(old):
    return changed(old, version="1.0.1", runtime=None)


@pytest.fixture
def fleet():
    return Fleet([Machine(Host("replica1")), Machine(Host("replica2"))])


def the_gateway_does_not_pass_on_the_key_that_old_releases_give_away(fleet, old):
    assert fleet.ready() == set(fleet.urls(old))
    for path in ("/get_server_info", "/server_info", "/get_model_info", "/v1/models", "/workers"):
        assert old["api_key"] not in Client(fleet.url).request(path).text


def a_bad_canary_costs_no_request_and_the_other_replica_is_untouched(fleet, old, new):
    before = fleet.pids(old)
    fleet.want(changed(new, env={"LAB_FAULT": "die_on_long_prompt"}))
    with fleet.streams(old, at_least=1000) as streams:
        run = fleet.play()
    assert streams.failures == []
    assert not run.ok
    assert column(run, "result") == ["failed", "pending"]
    assert fleet.pids(old)[1] == before[1]
    assert fleet.ready() == set(fleet.urls(old))


def two_replicas_are_upgraded_without_a_failed_request(fleet, new):
    fleet.want(new)
    with fleet.streams(new, at_least=1000) as streams:
        run = fleet.deploy()
    assert streams.failures == []
    assert column(run, "sglang") == ["1.0.1", "1.0.1"]
    assert column(run, "gateway") == ["drained", "drained"]


def a_host_lost_halfway_stops_the_rollout_with_the_other_replica_still_in(fleet, new):
    survivor, victim = fleet.machines
    before = survivor.pid(new)
    fleet.want(changed(new, args={"max-running-requests": 9}))
    with fleet.streams(new) as streams:
        run = fleet.start("rollout", "--extra-vars", "sglang_group=replica2:replica1")
        victim.await_phase(run, "standby")
        victim.host.kill()
        finish(run)
    assert streams.failures == []
    assert not run.ok
    assert column(run, "result") == ["unreachable", "pending"]
    assert survivor.pid(new) == before
    assert fleet.ready() == {survivor.client(new).url}


def a_lone_replica_changes_a_flag_without_a_failed_request(fleet, new):
    lone = Fleet(fleet.machines[:1])
    lone.want(changed(new, args={"max-running-requests": 9}))
    with lone.streams(new, at_least=500) as streams:
        run = lone.deploy()
    assert streams.failures == []
    assert (column(run, "result"), column(run, "gateway")) == (["changed"], ["held"])


def test_a_fleets_life(fleet, old, new):
    the_gateway_does_not_pass_on_the_key_that_old_releases_give_away(fleet, old)
    a_bad_canary_costs_no_request_and_the_other_replica_is_untouched(fleet, old, new)
    two_replicas_are_upgraded_without_a_failed_request(fleet, new)
    a_host_lost_halfway_stops_the_rollout_with_the_other_replica_still_in(fleet, new)
    a_lone_replica_changes_a_flag_without_a_failed_request(fleet, new)
