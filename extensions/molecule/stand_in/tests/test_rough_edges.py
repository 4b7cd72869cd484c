# SPDX-License-Identifier: GPL-3.0-or-later
"""Sequences that once went wrong, on the stand-in engine."""

from __future__ import annotations

from lab.deployment import changed
from lab.processes import wait_for


def test_a_secret_inside_a_json_value_stays_private_and_rolls_back(machine, api):
    first, second = (changed(api, args={"json-model-override-args": {"secret_key": f"lab-secret-{n}"}}) for n in "12")
    machine.deploy(first)
    machine.deploy(second)
    assert machine.exposed_secrets() == []
    assert machine.play("rollback", second).ok
    assert "lab-secret-1" in machine.client(api).request("/server_info").text
    assert not machine.deploy(first).changed


def test_a_rollback_keeps_a_key_that_was_added_and_knows_that_it_has(machine, api):
    machine.deploy(changed(api, api_key=None, allow_unauthenticated=True))
    machine.deploy(changed(api, args={"label": "keyed"}))
    assert machine.play("rollback", api).ok
    assert not machine.client(changed(api, api_key=None)).generates()
    assert not machine.deploy(api).changed


def test_a_server_that_keeps_crashing_is_not_called_unchanged(machine, api):
    held = changed(api, env={"LAB_HOLD": "/run/hold"})
    machine.deploy(held)
    pid = machine.pid(api)
    machine.host.shell(f"touch /run/hold; kill -KILL {pid}")
    wait_for(lambda: machine.unit(api, "ActiveState") == "active" and machine.pid(api) not in (0, pid), "a restart", 60)
    assert "not serving, after 1 crash" in machine.attempt(held).error


def test_a_drain_longer_than_the_stall_timeout_finds_a_port_that_was_moved_by_hand(machine, api):
    slow = changed(api, env={"LAB_THROTTLE": "/run/slow"})
    machine.deploy(slow)
    edit = "sed -i --follow-symlinks s/30000/30001/ /etc/systemd/system/sglang-api.service"
    machine.host.shell(f"{edit}; systemctl daemon-reload; systemctl restart sglang-api")
    moved = changed(api, port=30001, stall_timeout=5)
    machine.await_answer(moved)
    machine.host.shell("touch /run/slow")
    stream = machine.client(moved).stream(2000)
    next(stream)
    run = machine.start("rollout", moved, sglang_force=True)
    wait_for(lambda: len(machine.events(run, "drain")) > 2 or run.finished, "ten seconds of draining", 120)
    machine.host.shell("rm /run/slow")
    assert list(stream)[-1]["usage"]["completion_tokens"] == 2000
    assert run.wait().ok
