# SPDX-License-Identifier: GPL-3.0-or-later
"""There is a way back, or the run asks first. Damage stays with its service."""

from __future__ import annotations

import pytest

from lab.deployment import changed, finish
from lab.fleet import column

STATE = "/var/lib/gpufleet/sglang/api"


def test_a_link_that_was_moved_to_a_bad_model_is_not_the_way_back(machine, api):
    machine.host.shell(f"cp -r {api['model']} /srv/v1; cp -r /srv/v1 /srv/v2; touch /srv/v2/bad; ln -s v1 /srv/current")
    service = changed(api, model="/srv/current", env={"LAB_BROKEN_MODEL": "bad"})
    machine.deploy(service)
    assert machine.client(api).request("/v1/models").json()["data"][0]["id"] == "/srv/current"
    machine.host.shell("ln -sfn v2 /srv/current")
    assert "restored and verified" in machine.attempt(changed(service, state="restarted")).error
    assert "/srv/v1" in machine.argv(api)
    assert "not tried again" in machine.attempt(service).error

    machine.host.shell("rm /srv/v2/bad")
    assert "leads to another model" in machine.deploy(service).output
    assert "/srv/v2" in machine.argv(api)
    assert machine.play("rollback", service).ok
    assert "/srv/v1" in machine.argv(api)


def test_a_change_needs_consent_once_the_old_model_is_gone(machine, api):
    machine.host.shell(f"cp -r {api['model']} /srv/old")
    machine.deploy(changed(api, model="/srv/old"))
    pid = machine.pid(api)
    machine.host.shell("rm -r /srv/old")
    assert "/srv/old is gone" in machine.attempt(api).error
    assert machine.pid(api) == pid
    machine.deploy(api, sglang_force=True)


@pytest.mark.parametrize(
    "damage", ["rm state.json", ": > state.json", "echo [] > state.json", ": > ../../handover.json"]
)
def test_damaged_state_is_rebuilt_and_blocks_nothing(serving, api, damage):
    second, other = changed(api, args={"label": "second"}), changed(api, name="other", port=30001)
    serving.deploy(second)
    pid = serving.pid(api)
    serving.host.shell(f"cd {STATE}; {damage}")
    assert "damaged" in serving.deploy(second, other).output
    assert serving.pid(api) == pid
    assert not serving.deploy(second, other).changed
    assert column(serving.play("rollback", second), "revision") == ["1"]


@pytest.mark.parametrize("damage", ["rm state.json", ": > revisions/1.json", "rm -r state.json revisions"])
def test_absent_ends_a_server_whose_records_are_lost(serving, api, damage):
    serving.host.shell(f"cd {STATE}; {damage}")
    serving.deploy(changed(api, state="absent"))
    assert serving.servers() == []
    assert serving.host.shell("find /etc/systemd/system /var/lib/gpufleet/sglang -name '*api*'") == ""


def test_a_damaged_revision_names_its_cure_and_spares_the_others(serving, api):
    other = changed(api, name="other", port=30001)
    serving.host.shell(f": > {STATE}/revisions/1.json")
    assert "from a backup" in serving.attempt(api, other).error
    assert serving.client(other).generates() and serving.client(api).generates()
    assert "from a backup" in serving.attempt(api, changed(other, args={"label": "b"}), sglang_min_replicas=0).error
    assert "--label" in serving.argv(other)
    assert "1.json is damaged" in serving.play("status", api, other).output


def test_a_clock_that_was_set_back_does_not_lose_the_job(serving, api):
    serving.host.shell("touch -d tomorrow /run/gpufleet/runs/*/started")
    serving.deploy(changed(api, env={"LAB_FAULT": "load_slowly"}))


def test_a_demand_that_only_verify_made_excuses_no_change(serving, api):
    demanding = changed(api, expect={"prompts": [{"prompt": "?", "contains": "Rome"}]})
    assert not serving.play("verify", demanding).ok
    assert "prompt_1 failed" in serving.attempt(changed(demanding, version="99.0.2")).error


def test_a_disk_that_turns_read_only_leaves_a_server_that_restarts(serving, api):
    folders = "/etc/systemd/system /var/lib/gpufleet"
    with serving.mid_swap(api) as (run, held):
        serving.host.shell(f"for each in {folders}; do mount --bind -o ro $each $each; done")
    assert "restored and verified" in finish(run).error
    serving.await_job()
    assert serving.client(api).generates()
    assert serving.unit(api, "Restart") == "always"

    serving.host.shell(f"umount {folders}")
    serving.deploy(held)
    assert (len(serving.servers()), serving.leftovers(api)) == (1, [])


def test_a_frozen_server_is_replaced_within_seconds(serving, api):
    serving.host.shell(f"kill -STOP {serving.pid(api)}")
    run = serving.deploy(api)
    assert "its process is frozen" in run.output
    assert float(column(run, "outage")[0].split()[0]) < 10
    assert serving.client(api).generates()
