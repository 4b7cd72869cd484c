# SPDX-License-Identifier: GPL-3.0-or-later
"""Slips in a fleet of stand-in engines behind real SMG."""

from __future__ import annotations

import threading
import time
from contextlib import contextmanager

import pytest

from lab.clients import Client
from lab.deployment import SECRET, changed
from lab.fleet import GATEWAY_UNIT, column, fresh_fleet
from lab.processes import wait_for

NEW_KEY = f"{SECRET}the-new-one"


@pytest.fixture
def fleet_of(api):
    with fresh_fleet(3) as whole:

        def deployed(*services_by_host):
            del whole.machines[len(services_by_host) :], whole.names[len(services_by_host) :]
            whole.services = [list(services) for services in services_by_host]
            whole.deploy()
            return whole

        yield deployed


@contextmanager
def asking(ask):
    """Collects what `ask` returns, again and again."""
    results, stop = [], threading.Event()

    def repeat():
        while not stop.wait(0.05):
            try:
                results.append(ask())
            except OSError as error:
                results.append(repr(error))

    threads = [threading.Thread(target=repeat) for _thread in range(2)]
    for thread in threads:
        thread.start()
    try:
        yield results
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def with_either_key(fleet, service):
    """A client that changes to the new key when the old one is refused, and retries nothing else."""

    def ask():
        response = Client(fleet.url, service["api_key"]).chat(model=service["model"])
        if response.status_code == 401:
            response = Client(fleet.url, NEW_KEY).chat(model=service["model"])
        return response.status_code

    return asking(ask)


def test_a_key_is_replaced_with_no_failed_request(fleet_of, api):
    lone = changed(api, name="lone", port=30001, model="/lab/models/tiny-qwen")
    fleet = fleet_of([api, lone], [api], [api])
    fleet.services = [[changed(each, api_key=NEW_KEY) for each in services] for services in fleet.services]
    pids = fleet.gateway_pid(), fleet.pids(api)
    assert "leaves out" in fleet.play(sglang_only="api").error
    assert "leaves out" in fleet.play("rollout", "--limit", fleet.names[1]).error
    assert (fleet.gateway_pid(), fleet.pids(api)) == pids

    with with_either_key(fleet, api) as many, with_either_key(fleet, lone) as one:
        fleet.deploy()
    assert set(many) == set(one) == {200}
    assert len(fleet.ready()) == 4
    assert Client(fleet.url, api["api_key"]).chat(model=api["model"]).status_code == 401
    assert fleet.machines[0].exposed_secrets() == []
    assert not fleet.deploy().changed


def test_a_failed_change_of_the_key_leaves_the_old_one_working(fleet_of, api):
    fleet = fleet_of([api], [api])
    fleet.want(changed(api, api_key=NEW_KEY, env={"LAB_FAULT": "die_before_gate"}))
    with fleet.streams(api) as streams:
        assert not fleet.play().ok
        fleet.want(api)
        fleet.deploy()
    assert streams.failures == []
    assert Client(fleet.url, NEW_KEY).chat(model=api["model"]).status_code == 401
    assert len(fleet.ready()) == 2


def test_a_lost_host_line_is_refused(fleet_of, api):
    fleet = fleet_of([], [api], [api])
    for host, words in ((None, "gives no host"), ("127.0.0.1", "cannot reach it")):
        fleet.services[1:] = [[changed(api, host=host)]] * 2
        assert words in fleet.play().error
    assert Client(fleet.url, api["api_key"]).chat(model=api["model"]).ok


def test_models_that_swap_ports_never_answer_for_each_other(fleet_of, api):
    first = changed(api, env={"LAB_REMARK": " first"})
    second = changed(api, name="second", port=30001, model="/lab/models/tiny-qwen", env={"LAB_REMARK": " second"})
    fleet = fleet_of([first, second])
    fleet.want(changed(first, port=30001), changed(second, port=30000))
    with asking(lambda: Client(fleet.url, api["api_key"]).chat(model=first["model"]).text) as answers:
        fleet.deploy()
        time.sleep(1)
    assert [text for text in answers if "Paris. second" in text] == []
    assert "Paris. first" in answers[-1]


def test_the_sick_replica_is_repaired_first_even_with_the_gateway_down(fleet_of, api):
    fleet = fleet_of([api], [api])
    fleet.want(changed(api, env={"LAB_BROKEN": "/run/broken"}))
    fleet.deploy()
    fleet.machines[1].host.shell("touch /run/broken; systemctl restart sglang-api")
    fleet.machines[0].host.shell(f"systemctl stop {GATEWAY_UNIT}")
    run = fleet.play("rollback")
    assert run.ok, run
    assert (column(run, "batch"), column(run, "revision")) == (["2", "1"], ["1", "1"])
    fleet.want(api)
    assert "does not answer" in fleet.play("verify").error


def test_a_rollback_needs_no_gateway_host(fleet_of, api):
    fleet = fleet_of([], [api])
    fleet.services[1] = [changed(api, args={"label": "second"})]
    fleet.deploy()
    fleet.machines[0].host.kill()
    assert column(fleet.play("rollback", "--limit", fleet.names[1]), "result") == ["changed"]


def test_a_rollback_after_a_halfway_rollout_returns_only_what_moved(fleet_of, api):
    good = changed(api, args={"label": "good"})
    fleet = fleet_of([api], [api])
    fleet.want(good)
    fleet.deploy()
    fleet.want(changed(good, env={"LAB_BROKEN": "/run/broken"}))
    fleet.machines[1].host.shell("touch /run/broken")
    assert column(fleet.play(), "result") == ["changed", "failed"]
    assert column(fleet.play("rollback"), "result") == ["changed", "unchanged"]
    fleet.want(good)
    assert not fleet.deploy().changed


def test_a_service_is_renamed_although_its_old_entry_is_whole(fleet_of, api):
    fleet = fleet_of([api])
    fleet.want(changed(api, state="absent"), changed(api, name="renamed"))
    with fleet.streams(api) as streams:
        fleet.deploy()
    assert streams.failures == []


def test_a_lone_worker_gets_minutes_and_a_restart_of_the_gateway_fails_no_request(fleet_of, api):
    lone = changed(api, name="lone", port=30001, model="/lab/models/tiny-qwen", env={"LAB_SICK": "/run/sick"})
    fleet = fleet_of([api, lone], [api])
    fleet.machines[0].host.shell("touch /run/sick")
    with fleet.streams(lone) as streams:
        time.sleep(45)
    assert streams.failures == []
    fleet.machines[0].host.shell("rm /run/sick")

    fleet.gateway["sglang_gateway_args"] = {"policy": "random"}
    with fleet.streams(api) as streams:
        fleet.deploy()
    assert streams.failures == []
    assert '"hold_seconds": 900' in fleet.machines[0].host.shell("cat /var/lib/gpufleet/gateway/settings.json")
    fleet.machines[1].host.shell("systemctl stop sglang-api")
    wait_for(lambda: fleet.urls(api)[1] not in fleet.ready(), "the replica that has a peer to be given up", 60)


def test_a_host_that_vanishes_before_its_replicas_are_counted_fails_the_run(fleet_of, api):
    fleet = fleet_of([api], [api], [api])
    fleet.gateway, (first, second, _third) = None, fleet.machines
    fleet.want(changed(api, env={"LAB_HOLD": "/run/hold"}))
    first.host.shell("touch /run/hold")
    run = fleet.start()
    first.await_phase(run, "start")
    second.host.kill()
    first.host.shell("rm /run/hold")
    assert not run.wait().ok
    assert column(run, "result") == ["changed", "pending", "pending"]


def test_a_replacement_of_the_key_that_stopped_halfway_outlasts_a_restart_of_the_gateway(fleet_of, api):
    other = changed(api, name="other", model="/lab/models/tiny-qwen", env={"LAB_BROKEN": "/run/broken"})
    fleet = fleet_of([api], [other])
    fleet.services = [[changed(api, api_key=NEW_KEY)], [changed(other, api_key=NEW_KEY)]]
    failing = [fleet.services[0], [changed(*fleet.services[1], env={"LAB_FAULT": "die_before_gate"})]]
    fleet.services, good = failing, fleet.services
    assert column(fleet.play(), "result") == ["changed", "failed"]
    fleet.machines[0].host.shell(f"systemctl restart {GATEWAY_UNIT}; sleep 3")
    assert not fleet.play().ok
    assert Client(fleet.url, NEW_KEY).chat(model=api["model"]).ok
    assert Client(fleet.url, api["api_key"]).chat(model=other["model"]).ok

    fleet.services = [good[0], []]
    assert "is not in this fleet" in fleet.play().error
    fleet.services = good
    fleet.deploy()
    assert all(Client(fleet.url, NEW_KEY).chat(model=each["model"]).ok for each in (api, other))
