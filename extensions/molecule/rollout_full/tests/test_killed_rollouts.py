# SPDX-License-Identifier: GPL-3.0-or-later
"""Rollouts of real SGLang that are killed in mid-swap."""

from __future__ import annotations

import time

import pytest

from lab.deployment import JOB


@pytest.fixture
def machine(server):
    return server.machine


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
