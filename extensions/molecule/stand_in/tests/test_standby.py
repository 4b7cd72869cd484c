# SPDX-License-Identifier: GPL-3.0-or-later
"""The slow work that is done while the old server still serves: warming, and the wait at the gate."""

from __future__ import annotations

import re

from lab.clients import SteadyLoad
from lab.deployment import changed, finish
from lab.processes import wait_for

GATE = "--gated-launch-port"


def test_gate_cannot_be_reached_from_another_host(serving, boot, api):
    stranger = boot()

    def reaches(port):
        return stranger.infra.run("curl -sf -m 1 %s", f"http://{serving.host.address}:{port}/health").succeeded

    # A slow answer keeps the old server draining, and so the new one waiting.
    throttled = changed(api, env={"LAB_THROTTLE": "/run/lab-throttle"})
    serving.deploy(throttled)
    serving.host.shell("touch /run/lab-throttle")
    stream = serving.client(api).stream(1000)
    next(stream)
    run = serving.start("rollout", changed(throttled, args={"label": "new"}))
    serving.await_phase(run, "drain")

    port = re.search(rf"--label new .*{GATE} (\d+)", serving.host.shell("ps -eww -o args"))[1]
    assert f":{port} " in serving.host.shell("ss -ltn")
    assert serving.infra.run("curl -sf -m 1 %s", f"http://127.0.0.1:{port}/health").failed
    assert not reaches(port)

    serving.host.shell("rm /run/lab-throttle")
    assert list(stream)[-1]["usage"]["completion_tokens"] == 1000
    assert finish(run).ok, run
    assert not reaches(port)
    assert reaches(30000)


def test_failed_standby_costs_no_outage(serving, api):
    pid = serving.pid(api)
    with SteadyLoad(serving.client(api)) as load:
        run = serving.attempt(changed(api, env={"LAB_FAULT": "die_before_gate"}))
    assert not run.ok
    assert "NCCL error" in run.error
    assert load.failures == 0
    assert serving.pid(api) == pid


def test_crash_restart_and_boot_never_wait_at_a_gate(serving, api):
    run = serving.deploy(changed(api, args={"label": "new"}))
    assert "outage" in run.output
    assert GATE in serving.argv(api)

    pid = serving.pid(api)
    serving.host.shell(f"kill -KILL {pid}")
    wait_for(lambda: serving.pid(api) not in (0, pid), "systemd to restart the server")
    serving.await_answer(api)
    assert GATE not in serving.argv(api)

    serving.deploy(changed(api, args={"label": "newer"}))
    serving.host.kill()
    serving.host.boot()
    serving.await_answer(api)
    assert "newer" in serving.argv(api)
    assert GATE not in serving.argv(api)


def test_plain_restart_when_asked_for_or_when_the_gate_cannot_be_shielded(serving, api):
    serving.deploy(changed(api, args={"label": "new"}, standby=False))
    assert GATE not in serving.argv(api)

    serving.host.shell("rm /usr/sbin/nft")
    run = serving.deploy(changed(api, args={"label": "newer"}))
    assert GATE not in serving.argv(api)
    assert any("nft" in event["message"] for event in serving.events(run, "standby"))
    assert "may then be answered before the checks have passed" in " ".join(run.output.split())


def test_plain_restart_of_a_server_that_is_still_loading_says_why(machine, api):
    machine.deploy(changed(api, env={"LAB_HOLD": "/run/hold"}))
    machine.host.shell("touch /run/hold; systemctl restart sglang-api")
    assert "plain restart: the old server was not serving" in machine.deploy(api).output


def test_stop_ends_at_the_drain_timeout(machine, api):
    throttled = changed(api, env={"LAB_THROTTLE": "/run/lab-throttle"})
    machine.deploy(throttled)
    machine.host.shell("touch /run/lab-throttle")
    stream = machine.client(api).stream(4000)
    next(stream)
    machine.deploy(changed(api, drain_timeout=2))
    assert not any(event.get("usage") for event in stream)
    assert machine.client(api).generates()


def test_a_drain_longer_than_the_stall_timeout_finds_a_port_that_was_moved_by_hand(machine, api):
    slow = changed(api, env={"LAB_THROTTLE": "/run/slow"})
    machine.deploy(slow)
    edit = "sed -i s/30000/30001/ /etc/systemd/system/sglang-api.service"
    machine.host.shell(f"{edit}; systemctl daemon-reload; systemctl restart sglang-api")
    moved = changed(api, port=30001, stall_timeout=5)
    machine.await_answer(moved)
    machine.host.shell("touch /run/slow")
    stream = machine.client(moved).stream(2000)
    next(stream)
    run = machine.start("rollout", moved, sglang_force=True, sglang_only=["api"])
    wait_for(lambda: len(machine.events(run, "drain")) > 2 or run.finished, "ten seconds of draining", 120)
    machine.host.shell("rm /run/slow")
    assert list(stream)[-1]["usage"]["completion_tokens"] == 2000
    assert run.wait().ok
