# SPDX-License-Identifier: GPL-3.0-or-later
"""The gateway of hosts.yml, as converge left it."""

from __future__ import annotations

import pytest

from lab.clients import Client
from lab.deployment import SECRET, Machine, changed
from lab.fleet import GATEWAY_UNIT, Fleet, column
from lab.hosts import Host
from lab.processes import wait_for


@pytest.fixture
def fleet(api):
    converged = Fleet([Machine(Host("fleet12")), Machine(Host("fleet13"))])
    converged.want(api)
    return converged


def test_it_takes_the_key_of_its_workers_and_guards_its_control_plane(fleet, api):
    assert fleet.ready() == set(fleet.urls(api))
    assert "Paris" in Client(fleet.url, api["api_key"]).message(model=api["model"])["content"]
    assert Client(fleet.url).chat(model=api["model"]).status_code == 401
    assert Client(fleet.url).request("/get_server_info").status_code == 401
    assert Client(fleet.url, api["api_key"]).request("/workers").status_code == 401


def test_keys_and_metrics_stay_private(fleet):
    machine = fleet.machines[0]
    assert machine.exposed_secrets() == []
    assert SECRET not in machine.host.shell(f"systemctl cat {GATEWAY_UNIT}; journalctl --all")
    assert machine.host.shell(f"ps -o uid= -p {fleet.gateway_pid()}").strip() != "0"
    assert "0100007F:7148 " in machine.host.shell("cat /proc/net/tcp")  # 127.0.0.1:29000


def test_a_worker_joins_without_a_restart_outlasts_one_and_leaves_only_when_told(fleet, api):
    extra = changed(api, name="extra", port=30001, model="/lab/models/tiny-qwen")
    everyone, gateway = {*fleet.urls(api), fleet.urls(extra)[1]}, fleet.gateway_pid()
    fleet.services[1].append(extra)
    fleet.deploy()
    assert (fleet.ready(), fleet.gateway_pid()) == (everyone, gateway)

    fleet.want(api)
    fleet.gateway["sglang_gateway_args"] = {"policy": "random"}
    fleet.deploy()
    assert fleet.gateway_pid() != gateway
    wait_for(lambda: fleet.ready() == everyone, "the workers to be back")

    fleet.services[1].append({"name": "extra", "state": "absent"})
    assert column(fleet.deploy(), "action") == ["-", "-", "remove"]
    assert fleet.ready() == set(fleet.urls(api))


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"sglang_gateway_args": {"polcy": "random"}}, "unrecognized arguments: --polcy"),
        ({"sglang_gateway_api_key": f"{SECRET}of-another"}, "need one key"),
        ({"sglang_gateway_group": "sglang_gatways"}, "no such group"),
    ],
)
def test_a_mistake_in_its_settings_touches_neither_it_nor_a_server(fleet, api, variables, complaint):
    before = fleet.gateway_pid(), fleet.pids(api)
    fleet.want(changed(api, args={"label": "never"}))
    fleet.gateway |= variables
    run = fleet.play()
    assert not run.ok
    assert complaint in run.error
    assert (fleet.gateway_pid(), fleet.pids(api)) == before


def test_settings_with_which_it_does_not_start_are_taken_back(fleet, api):
    fleet.gateway["sglang_gateway_args"] = {"tls-cert-path": "/missing.pem", "tls-key-path": "/missing.key"}
    run = fleet.play("rollout", "--limit", "fleet12")
    assert "previous settings again" in run.error
    wait_for(lambda: fleet.ready() == set(fleet.urls(api)), "the workers to be back")


def test_it_is_removed_when_told_and_comes_back(fleet, api):
    fleet.gateway["sglang_gateway_state"] = "absent"
    fleet.deploy()
    infra = fleet.machines[0].infra
    assert not infra.user("gpufleet-gateway").exists
    assert infra.check_output("find /etc /var/lib/gpufleet -name '*gateway*'") == ""

    del fleet.gateway["sglang_gateway_state"]
    fleet.deploy()
    assert fleet.ready() == set(fleet.urls(api))
