# SPDX-License-Identifier: GPL-3.0-or-later
"""A run says "passed" only of what serves now. The engine is the stand-in."""

from __future__ import annotations

from lab.deployment import changed, finish
from lab.fleet import column


def verified(machine, service):
    (text,) = column(machine.play("status", service), "verified")
    return text.split()[0]


def test_a_restore_that_failed_its_checks_has_not_passed(machine, api):
    service = changed(api, env={"LAB_BABBLE": "/srv/babble"})
    machine.deploy(service)
    assert verified(machine, service) == "passed"
    machine.host.shell("touch /srv/babble")
    assert "may be DOWN" in machine.attempt(changed(service, state="restarted")).error
    assert verified(machine, service) == "failed"
    assert "the check generation failed" in machine.attempt(service).error

    machine.host.shell("rm /srv/babble")
    assert machine.play("verify", service).ok
    assert verified(machine, service) == "passed"
    assert not machine.deploy(service).changed


def test_a_frozen_or_stopped_server_has_not_passed(serving, api):
    serving.host.shell(f"kill -STOP {serving.pid(api)}")
    run = serving.play("status", api)
    assert column(run, "state") == ["frozen"] and "passed" not in run.output
    serving.host.shell(f"kill -CONT {serving.pid(api)}; systemctl stop sglang-api")
    assert verified(serving, api) == "outdated"


def test_checks_that_proved_nothing_are_no_verification(serving, api):
    skipped = ["generation", "long_prompt", "parallel", "sampling", "json_schema", "speed", "fingerprint"]
    assert column(serving.play("verify", changed(api, expect={"skip": skipped})), "result") == ["inconclusive"]


def test_an_idle_rollout_ends_only_when_a_loading_server_answers(machine, api):
    service = changed(api, env={"LAB_HOLD": "/srv/hold"})
    machine.deploy(service)
    machine.host.shell("touch /srv/hold; systemctl restart --no-block sglang-api")
    run = machine.start("rollout", service)
    machine.await_phase(run, "start")
    machine.host.shell("rm /srv/hold")
    assert finish(run).ok and not run.changed
    assert machine.client(api).generates()
