# SPDX-License-Identifier: GPL-3.0-or-later
"""Several services on a host, and several hosts in a run."""

from __future__ import annotations

import pytest

from lab.deployment import changed, finish, start


@pytest.fixture
def pair(api):
    return changed(api, gpus=[0, 1]), changed(api, name="other", port=30001, gpus=[2])


def test_changing_one_service_leaves_the_other_alone(machine, pair):
    api, other = pair
    machine.deploy(api, other)
    api = changed(api, args={"label": "new"})
    machine.deploy(api, other)
    pids = machine.pid(api), machine.pid(other)
    other = changed(other, args={"label": "new"})
    machine.deploy(api, other)
    assert machine.pid(api) == pids[0]
    assert machine.pid(other) != pids[1]

    assert "sglang_only" in machine.play("rollback", api, other).error
    assert machine.play("rollback", api, other, sglang_only=["other"]).ok
    assert "--label" not in machine.argv(other)
    assert machine.pid(api) == pids[0]


def test_clashes_are_refused_up_front(machine, pair):
    api, other = pair
    machine.deploy(api)
    pid = machine.pid(api)
    for services, cause in [
        ([changed(api, args={"label": "new"}), changed(other, port=30000)], "30000"),
        ([changed(api, args={"label": "new"}), changed(other, gpus=[1, 2])], "GPU"),
        ([changed(other, gpus=[1, 2])], "GPU"),  # with a service that the inventory no longer lists
    ]:
        run = machine.attempt(*services)
        assert not run.ok
        assert cause in run.error
        assert machine.pid(api) == pid
        assert len(machine.active_units()) == 1

    machine.deploy(changed(api, share_gpus=True), changed(other, gpus=[1, 2], share_gpus=True))
    assert len(machine.active_units()) == 2


def test_displaced_service_comes_back_when_its_successor_fails(machine, pair):
    api, other = pair
    machine.deploy(api)
    successor = changed(other, gpus=api["gpus"])
    run = machine.attempt(changed(successor, env={"LAB_FAULT": "die_loading"}), changed(api, state="stopped"))
    assert not run.ok
    assert machine.client(api).generates()
    assert machine.infra.service("sglang-api").is_enabled
    assert len(machine.active_units()) == 1

    machine.deploy(successor, changed(api, state="stopped"))
    assert machine.client(successor).generates()
    assert not machine.client(api).generates()


def test_fleet_is_validated_first_and_stops_at_the_first_failure(boot, api):
    first, second = boot(), boot()

    def roll_out(*services):
        machines = zip((first, second), services, strict=True)
        return finish(start("rollout", {each.host.name: {"sglang_services": [service]} for each, service in machines}))

    assert roll_out(api, api).ok
    pids = first.pid(api), second.pid(api)
    good = changed(api, args={"label": "new"})

    run = roll_out(good, changed(api, args={"lable": "new"}))
    assert not run.ok
    assert "lable" in run.error
    assert (first.pid(api), second.pid(api)) == pids

    assert not roll_out(changed(good, env={"LAB_FAULT": "die_loading"}), good).ok
    assert first.client(api).generates()
    assert second.pid(api) == pids[1]


def test_a_preview_leaves_out_only_the_containers_that_do_not_run(machine, api, tmp_path):
    """The group is the one that `provision --check` makes."""
    (tmp_path / "hosts.ini").write_text("[gpu_containers_not_running]\nunborn\n")
    hosts = {name: {"sglang_services": [api]} for name in (machine.host.name, "unborn")}
    run = finish(start("site", hosts, "--check", "--inventory", str(tmp_path / "hosts.ini")))
    assert run.ok
    assert f"[{machine.host.name}] api: would be started" in run.output
