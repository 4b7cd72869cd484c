# SPDX-License-Identifier: GPL-3.0-or-later
"""The life of one service."""

from __future__ import annotations

import pytest

from lab.deployment import Machine, changed
from lab.fleet import column
from lab.hosts import Host
from lab.processes import wait_for


@pytest.mark.parametrize("name", ["debian12", "debian13"])
def test_converged_service_is_enabled_and_answers(name, api):
    converged = Machine(Host(name))
    assert converged.infra.service("sglang-api").is_enabled
    assert "Paris" in converged.client(api).message()["content"]
    assert converged.exposed_secrets() == []


def test_name_and_model_alone_give_a_loopback_service(machine, api):
    service = {"name": "bare", "model": api["model"], "version": api["version"], "runtime": api["runtime"]}
    machine.deploy(service)
    assert machine.infra.socket("tcp://127.0.0.1:30000").is_listening
    assert not machine.client(service).generates()

    run = machine.attempt(changed(service, host="0.0.0.0"))
    assert not run.ok
    assert "allow_unauthenticated" in run.error


def test_states(serving, api):
    first = serving.pid(api)
    assert serving.deploy(changed(api, state="restarted")).changed
    assert serving.pid(api) not in (0, first)

    stopped = changed(api, state="stopped")
    assert serving.deploy(stopped).changed
    assert not serving.deploy(stopped).changed
    assert serving.unit(api, "ActiveState") == "inactive"
    serving.host.kill()
    serving.host.boot()
    assert serving.active_units() == []

    assert serving.deploy(api).changed
    assert serving.client(api).generates()

    absent = {"name": "api", "state": "absent"}
    assert serving.deploy(absent).changed
    assert not serving.deploy(absent).changed
    assert serving.active_units() == []
    assert serving.host.shell("find /etc/systemd /run/systemd/system -name 'sglang-*'") == ""
    assert serving.infra.run("grep -rl %s /var/lib/gpufleet", api["api_key"]).stdout == ""


def test_service_that_leaves_the_inventory_stays(serving, api):
    pid = serving.pid(api)
    assert not serving.deploy().changed
    assert serving.pid(api) == pid


def test_other_spellings_restart_nothing(machine, api):
    overrides = {"a": 1, "b": [True, None]}
    args = {"tp-size": 2, "log-requests": True, "cuda-graph-bs-decode": [1, 2], "json-model-override-args": overrides}
    machine.deploy(changed(api, args=args))
    line = " ".join(machine.argv(api))
    assert "--tp-size 2" in line
    assert "--cuda-graph-bs-decode 1 2" in line

    pid = machine.pid(api)
    respelled = {
        "json_model_override_args": '{"b": [true, null], "a": 1}',
        "cuda_graph_bs_decode": ["1", "2"],
        "log_requests": "yes",
        "tp": "2",
    }
    assert not machine.deploy(changed(api, args=respelled)).changed
    assert machine.pid(api) == pid


def test_gpus_and_unit_directives_reach_the_process(machine, api):
    service = changed(api, gpus=[2, 3], unit={"Service": {"Nice": 5}})
    machine.deploy(service)
    assert machine.environment(api)["CUDA_VISIBLE_DEVICES"] == "2,3"
    assert machine.host.shell(f"ps -o nice= -p {machine.pid(api)}").strip() == "5"

    pid = machine.pid(api)
    run = machine.attempt(changed(service, unit={"Service": {"Nise": 5}}))
    assert not run.ok
    assert "Nise" in run.error
    assert machine.pid(api) == pid


def test_numa_binding(machine, api):
    machine.deploy(changed(api, numa_node=0))
    assert ":0 " in machine.infra.file(f"/proc/{machine.pid(api)}/numa_maps").content_string


def test_server_stopped_by_hand_is_started(serving, api):
    serving.host.shell("systemctl stop sglang-api")
    assert serving.unit(api, "ActiveState") == "inactive"
    assert serving.deploy(api).changed
    assert serving.client(api).generates()


def test_failed_first_deploy_leaves_nothing_enabled(machine, api):
    run = machine.attempt(changed(api, env={"LAB_FAULT": "die_loading"}))
    assert not run.ok
    assert "CUDA out of memory" in run.error
    assert machine.active_units() == []
    assert machine.host.shell("find /etc/systemd -name 'sglang-*'") == ""


def test_a_server_that_keeps_crashing_is_not_called_unchanged(machine, api):
    held = changed(api, env={"LAB_HOLD": "/run/hold"})
    machine.deploy(held)
    pid = machine.pid(api)
    machine.host.shell(f"touch /run/hold; kill -KILL {pid}")
    wait_for(lambda: machine.unit(api, "ActiveState") == "active" and machine.pid(api) not in (0, pid), "a restart", 60)
    assert "not serving, after 1 crash" in machine.attempt(held).error


def test_a_new_drain_timeout_reaches_the_unit_without_a_restart(serving, api):
    pid, patient = serving.pid(api), changed(api, drain_timeout=600)
    assert serving.deploy(patient).changed
    assert (serving.unit(api, "TimeoutStopUSec"), serving.pid(api)) == ("10min", pid)
    again = serving.deploy(patient)
    assert not again.changed
    assert "by hand" not in again.output

    serving.deploy(changed(patient, args={"label": "second"}))
    assert serving.play("rollback", changed(api, drain_timeout=300)).ok
    assert serving.unit(api, "TimeoutStopUSec") == "5min"


def test_a_secret_that_is_also_a_name_or_an_action_does_not_confuse_the_plan(machine, api):
    service = changed(api, api_key="api", env={"AUTH_MODE": "none"})
    assert column(machine.deploy(service, sglang_batch_size=1), "result") == ["changed"]
    assert column(machine.deploy(service, sglang_batch_size=1), "result") == ["unchanged"]
