# SPDX-License-Identifier: GPL-3.0-or-later
"""From 0.5.23 to 1.0.1 and back, on a host of its own."""

from __future__ import annotations

import itertools
from dataclasses import replace
from pathlib import Path

from lab.clients import SteadyLoad
from lab.deployment import changed, finish
from lab.playbooks import host_variable
from lab.processes import wait_for
from lab.server import Server

INVENTORY = Path(__file__).parents[2] / "rollout/hosts.yml"
STREAM_TOKENS = 1500


def upgraded(service):
    return changed(service, version="1.0.1", runtime=None)


def assert_key_is_needed_and_hidden(server):
    assert replace(server.client, key=None).chat().status_code == 401
    assert server.client.chat().status_code == 200
    assert server.machine.exposed_secrets() == []


def second_run_changes_nothing(server):
    pid = server.pid
    run = server.machine.deploy(server.service)
    assert not run.changed
    assert server.pid == pid
    assert server.version == "0.5.23"


def service_is_enabled_and_unprivileged(server, machine):
    assert machine.infra.service("sglang-kimi").is_running
    assert machine.infra.service("sglang-kimi").is_enabled
    assert machine.infra.user("sglang-kimi").uid == int(machine.host.shell(f"ps -o uid= -p {server.pid}")) != 0


def key_on_0_5_23(server):
    assert_key_is_needed_and_hidden(server)


def upgrade_lets_a_stream_finish_and_ends_under_steady_load(server, machine):
    old_python = machine.argv(server.service)[0]
    run = machine.start("rollout", upgraded(server.service))
    machine.await_phase(run, "standby")

    # Throttled, the stream cannot end before the rollout has had to wait for it.
    machine.host.shell("touch /run/lab-throttle")
    try:
        stream = server.client.stream(STREAM_TOKENS)
        first = next(stream)
        with SteadyLoad(server.client, threads=3) as load:
            assert not machine.events(run, "drain")
            wait_for(lambda: len(machine.events(run, "drain")) > 1, "the rollout to wait for the stream", 300)
            machine.host.shell("rm /run/lab-throttle")
            events = list(itertools.chain([first], stream))
            assert finish(run).ok, run
    finally:
        machine.host.shell("rm -f /run/lab-throttle")

    assert (events[-1]["usage"]["completion_tokens"], load.failures) == (STREAM_TOKENS, 0)
    assert not machine.systemd_log(server.service, run.began, "timed out")
    assert server.version == "1.0.1"
    assert machine.argv(server.service)[0] != old_python


def key_on_1_0_1(server):
    assert server.version == "1.0.1"
    assert_key_is_needed_and_hidden(server)


def rollback_brings_back_the_old_runtime_through_the_gate(server, machine):
    run = machine.play("rollback", upgraded(server.service))
    assert run.ok, run
    assert server.version == "0.5.23"
    assert "/0.5.23" in machine.argv(server.service)[0]
    assert "--gated-launch-port" in machine.argv(server.service)
    assert_key_is_needed_and_hidden(server)


def inventory_that_was_rolled_back_is_refused_until_forced(server, machine):
    pid, service = server.pid, upgraded(server.service)
    run = machine.attempt(service)
    assert not run.ok
    assert "force" in run.error
    assert server.pid == pid

    machine.deploy(service, sglang_force=True)
    assert server.version == "1.0.1"


def test_an_upgrade_and_its_rollback(boot):
    machine = boot()
    server = Server("real", INVENTORY, machine)
    server.change(version="0.5.23", runtime=host_variable("lab_runtime_0_5_23", "real", INVENTORY))
    second_run_changes_nothing(server)
    service_is_enabled_and_unprivileged(server, machine)
    key_on_0_5_23(server)
    upgrade_lets_a_stream_finish_and_ends_under_steady_load(server, machine)
    key_on_1_0_1(server)
    rollback_brings_back_the_old_runtime_through_the_gate(server, machine)
    inventory_that_was_rolled_back_is_refused_until_forced(server, machine)
