# SPDX-License-Identifier: GPL-3.0-or-later
"""Real SGLang, with no gateway, is changed under clients that never retry."""

from __future__ import annotations

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from lab.clients import Client, Patient, stalled
from lab.deployment import changed
from lab.fleet import Streams, column
from lab.server import Server

THROTTLE = "/run/lab-throttle"


@pytest.fixture(scope="module")
def server():
    return Server("traffic", Path(__file__).parents[1] / "hosts.yml")


@contextmanager
def throttled(server):
    """The running server gives 5 tokens a second. Its successors look for another file, and so are fast."""
    marker = server.service["env"]["LAB_THROTTLE"]
    server.machine.host.shell(f"touch {marker}")
    try:
        yield {"LAB_THROTTLE": f"{THROTTLE}-{time.time_ns()}"}
    finally:
        server.machine.host.shell(f"rm {marker}")


def outage(run):
    return float(column(run, "outage")[0].split()[0])


def test_ten_changes_fail_no_request_and_a_bad_revision_answers_none(server):
    outages = []
    with Streams(server.client, "default") as streams, Patient(server.client, keep_alive=True) as kept:
        for number in range(10):
            outages.append(outage(server.change(args={"max-running-requests": 10 + number})))
    print("outages:", outages)
    assert streams.failures == kept.failures == []

    with Patient(server.client) as clients:
        run = server.attempt(
            args={"weight-version": "UNVERIFIED"}, expect={"prompts": [{"prompt": "?", "contains": "Rome"}]}
        )
    assert "prompt_1" in run.error and "restored and verified" in run.error
    assert clients.failures == []
    assert {re.search(r'"weight_version":"(\w+)"', answer)[1] for answer in clients.answers} == {"default"}


@pytest.mark.parametrize("stream", [True, False])
def test_a_request_of_a_minute_finishes_and_holds_nobody_up(server, stream):
    def long_request():
        if stream:
            return list(server.client.stream(300))[-1]["usage"]["completion_tokens"]
        return server.client.chat(ignore_eos=True, max_tokens=300).json()["usage"]["completion_tokens"]

    with throttled(server) as fast, ThreadPoolExecutor() as pool, Streams(server.client, "default", 1, 1) as others:
        tokens = pool.submit(long_request)
        server.change(env=fast)
    assert (tokens.result(), others.failures) == (300, [])
    assert others.slowest < 10


def test_a_stalled_client_holds_nobody_up(server):
    with stalled(server.client), Streams(server.client, "default") as others:
        server.change(args={"max-running-requests": 5})
    assert others.failures == []
    assert others.slowest < 10


def test_a_saturated_servers_good_change_is_committed(server):
    server.change(args={"max-running-requests": 2})
    server.machine.host.shell(f"touch {server.service['env']['LAB_THROTTLE']}")
    try:
        with Patient(server.client, threads=16, pause=0) as clients:
            run = server.change(args={"log-level": "info"})
    finally:
        server.machine.host.shell(f"rm {server.service['env']['LAB_THROTTLE']}")
    assert "inconclusive" not in str(server.machine.events(run, "verify"))
    assert clients.failures == []


def test_a_frozen_scheduler_costs_seconds(server):
    scheduler = server.machine.host.shell(f"pgrep -P {server.pid} -f sglang::scheduler").strip()
    server.machine.host.shell(f"kill -STOP {scheduler}")
    with ThreadPoolExecutor() as pool:
        pool.submit(server.client.chat)
        assert outage(server.change(args={"max-running-requests": 6})) < 15


def test_a_drain_ends_with_several_tokenizer_workers(server):
    server.change(args={"tokenizer-worker-num": 2})
    with Streams(server.client, "default", 6, 0) as streams, Patient(server.client, keep_alive=True) as kept:
        run = server.change(args={"tokenizer-worker-num": 1})
    assert streams.failures == kept.failures == []
    assert outage(run) < 20


def test_a_clients_key_cannot_abort_what_others_asked(server):
    admin_key = server.machine.environment(server.service)["SGLANG_ADMIN_API_KEY"]
    body = {"abort_all": True}
    assert server.client.request("/abort_request", body).status_code == 401
    assert Client(server.client.url, admin_key).request("/abort_request", body).ok


def test_a_restart_leaves_no_file_behind(server):
    count = "find /tmp /dev/shm -mindepth 1 -maxdepth 1 | wc -l"
    server.change(args={"max-running-requests": 7})
    before = server.machine.host.shell(count)
    server.change(args={"max-running-requests": 8})
    assert server.machine.host.shell(count) == before


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_another_host_reaches_no_port_but_the_api(server, boot, host):
    """As on Proxmox, the host's name resolves to its address, and no variable keeps SGLang on loopback."""
    machine, stranger = boot(), boot()
    machine.host.shell(f"printf '127.0.0.1 localhost\\n{machine.host.address} {machine.host.name}\\n' > /etc/hosts")
    env = {name: value for name, value in server.service["env"].items() if not name.endswith(("_IP", "_IFNAME"))}
    machine.deploy(changed(server.service, host=host) | {"env": env})

    def reachable():
        listening = re.findall(r" (?!127\.)\S+:(\d+) .*(?:python|sglang)", machine.host.shell("ss -ltnpH"))
        probe = f"(timeout 2 bash -c '</dev/tcp/{machine.host.address}/'$port && echo $port) &"
        assert len(listening) > 1
        return stranger.host.shell(f"for port in {' '.join(listening)}; do {probe} done; wait").split()

    assert reachable() == ["30000"] * (host == "0.0.0.0")
    machine.host.kill()
    machine.host.boot()
    machine.host.shell("until curl -sf 127.0.0.1:30000/ready; do sleep 1; done")
    assert reachable() == ["30000"] * (host == "0.0.0.0")
