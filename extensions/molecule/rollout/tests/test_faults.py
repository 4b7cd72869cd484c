# SPDX-License-Identifier: GPL-3.0-or-later
"""New servers that die, and rollouts that are killed."""

from __future__ import annotations

import time

import pytest

from lab.deployment import JOB


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("die_loading", ["start", "CUDA out of memory", "mem-fraction-static"]),
        ("die_on_long_prompt", ["verify", "shared memory", "attention-backend"]),
    ],
)
def test_death_is_noticed_at_once_and_explained(server, machine, fault, words):
    run = server.attempt(env={"LAB_FAULT": fault})
    assert not run.ok
    assert [word for word in words if word not in run.error] == [], run
    server.assert_last_good_serves()

    assert {"long_prompt", "same_process"} <= machine.passed_checks(run, "restore")
    # The rollout may see the scheduler die before the main process has followed it.
    exits = machine.systemd_log(server.service, machine.events(run, "start")[0]["time"], "Main process exited")
    assert machine.events(run, "restore")[0]["time"] - exits[0] < 3


def test_host_finishes_alone_when_ansible_is_killed(server, machine):
    with machine.mid_swap(server.service) as (run, service):
        run.kill()
        machine.host.disconnect()
    machine.await_job()
    server.service = service
    assert machine.environment(service)["LAB_HOLD"] == service["env"]["LAB_HOLD"]

    report = machine.deploy(service)
    assert "earlier" in report.output
    assert machine.starts(service, run.began) == 1
    server.assert_last_good_serves()


def test_old_revision_comes_back_when_the_transaction_is_killed(server, machine):
    with machine.mid_swap(server.service) as (run, _service):
        run.kill()
        machine.host.shell(f"systemctl kill --kill-whom=main --signal=KILL {JOB}")
        machine.await_job()
    assert server.client.generates()
    # The first run after it tells what happened.
    assert "interrupted" in machine.attempt(server.service).output
    server.assert_last_good_serves()


def test_host_killed_in_mid_swap_boots_into_the_last_good_revision(server, machine):
    with machine.mid_swap(server.service) as (run, _service):
        machine.host.kill()
        run.kill()
    booted = time.time()
    machine.host.boot()
    machine.await_answer(server.service)
    assert "--gated-launch-port" not in machine.argv(server.service)
    server.assert_last_good_serves()
    assert machine.starts(server.service, booted) == 1
