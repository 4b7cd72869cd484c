# SPDX-License-Identifier: GPL-3.0-or-later
"""From 0.5.23, as converged, to 1.0.1 and back. These tests run in order."""

from __future__ import annotations

import itertools
from dataclasses import replace

from lab.clients import SteadyLoad
from lab.deployment import changed, finish

STREAM_TOKENS = 1500


def upgraded(service):
    return changed(service, version="1.0.1", runtime=None)


def assert_key_is_needed_and_hidden(server):
    assert replace(server.client, key=None).chat().status_code == 401
    assert server.client.chat().status_code == 200
    assert server.machine.exposed_secrets() == []


def test_second_run_changes_nothing(converged):
    pid = converged.pid
    run = converged.machine.deploy(converged.service)
    assert not run.changed
    assert converged.pid == pid
    assert converged.version == "0.5.23"


def test_service_is_enabled_and_unprivileged(converged, machine):
    assert machine.infra.service("sglang-kimi").is_running
    assert machine.infra.service("sglang-kimi").is_enabled
    assert machine.infra.user("sglang-kimi").uid == int(machine.host.shell(f"ps -o uid= -p {converged.pid}")) != 0


def test_key_on_0_5_23(converged):
    assert_key_is_needed_and_hidden(converged)


def test_upgrade_lets_a_stream_finish_and_ends_under_steady_load(converged, machine):
    old_python = machine.argv(converged.service)[0]
    run = machine.start("rollout", upgraded(converged.service))
    machine.await_phase(run, "standby")

    # Throttled, the stream cannot end before the old server has closed its port.
    machine.host.shell("touch /run/lab-throttle")
    try:
        stream = converged.client.stream(STREAM_TOKENS)
        first = next(stream)
        with SteadyLoad(converged.client, threads=3) as load:
            assert not machine.events(run, "drain")
            load.await_failure()
            machine.host.shell("rm /run/lab-throttle")
            events = list(itertools.chain([first], stream))
            assert finish(run).ok, run
    finally:
        machine.host.shell("rm -f /run/lab-throttle")

    assert events[-1]["usage"]["completion_tokens"] == STREAM_TOKENS
    assert not machine.systemd_log(converged.service, run.began, "timed out")
    assert converged.version == "1.0.1"
    assert machine.argv(converged.service)[0] != old_python


def test_key_on_1_0_1(converged):
    assert converged.version == "1.0.1"
    assert_key_is_needed_and_hidden(converged)


def test_rollback_brings_back_the_old_runtime_through_the_gate(converged, machine):
    run = machine.play("rollback", upgraded(converged.service))
    assert run.ok, run
    assert converged.version == "0.5.23"
    assert "/0.5.23" in machine.argv(converged.service)[0]
    assert "--gated-launch-port" in machine.argv(converged.service)
    assert_key_is_needed_and_hidden(converged)


def test_inventory_that_was_rolled_back_is_refused_until_forced(converged, machine):
    pid, service = converged.pid, upgraded(converged.service)
    run = machine.attempt(service)
    assert not run.ok
    assert "force" in run.error
    assert converged.pid == pid

    machine.deploy(service, sglang_force=True)
    converged.service = service
    assert converged.version == "1.0.1"
