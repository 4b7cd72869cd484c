# SPDX-License-Identifier: GPL-3.0-or-later
"""Check mode, parsers, and mistakes that can be known beforehand."""

from __future__ import annotations

import json

import pytest

from lab.clients import SteadyLoad
from lab.deployment import changed

WEATHER = {"type": "function", "function": {"name": "get_weather", "parameters": {"type": "object"}}}
PARSERS = {"reasoning_parser": "kimi_k2", "tool_call_parser": "kimi_k2"}


def test_check_mode_on_a_fresh_host(server, boot):
    fresh = boot()
    before = fresh.snapshot()
    never_built = changed(server.service, runtime={"packages": ["idna"]})
    run = fresh.deploy(never_built, check=True)
    assert run.changed
    assert "not validated" in run.output
    assert any(line.startswith("+") and "context-length" in line for line in run.diff)
    assert fresh.snapshot() == before


def test_check_mode_shows_a_pending_change_by_flag(server, machine):
    pid, before = server.pid, machine.snapshot()
    run = machine.deploy(changed(server.service, args={"context-length": 1024}), check=True)
    assert run.changed
    flags = [line for line in run.diff if "context-length" in line]
    assert [(line[0], line.split()[-1]) for line in flags] == [("-", "2048"), ("+", "1024")]
    assert not any("max-total-tokens" in line for line in run.diff)
    assert server.pid == pid
    assert machine.snapshot() == before


def test_adding_parsers_takes_one_restart(server, machine):
    server.change(reasoning_parser="none", tool_call_parser="none")
    assert "</think>" in server.client.message()["content"]
    run = server.change(**PARSERS)
    assert machine.starts(server.service, run.began) == 1
    assert {"reasoning", "tool_calls"} <= machine.passed_checks(run)

    message = server.client.message(tools=[WEATHER])
    assert message["reasoning_content"]
    assert json.loads(message["tool_calls"][0]["function"]["arguments"])["city"] == "Paris"


def test_verify_playbook_leaves_the_server_alone(server, machine):
    pid = server.pid
    run = machine.play("verify", server.service)
    assert run.ok, run
    assert not run.changed
    assert server.pid == pid


@pytest.mark.parametrize(
    ("parser", "check"), [({"tool_call_parser": "qwen"}, "tool_calls"), ({"reasoning_parser": "kimi"}, "reasoning")]
)
def test_wrong_parser_is_refused_on_the_live_servers_word(server, parser, check):
    pid = server.pid
    assert f"tried on the live server, the check {check} fails" in server.attempt(**parser).error
    assert server.pid == pid


@pytest.mark.parametrize(
    ("changes", "causes"),
    [
        pytest.param({"args": {"max-runing-requests": 8}}, ["max-runing-requests", "max-running-requests"], id="typo"),
        pytest.param({"args": {"disable-cuda-graph": True}}, ["--disable-decode-cuda-graph"], id="removed-flag"),
        pytest.param({"model": "/lab/models/absent"}, ["/lab/models/absent", "not exist"], id="missing-model"),
        pytest.param({"port": 22}, ["22", "sshd"], id="taken-port"),
    ],
)
def test_mistake_is_refused_without_an_outage(server, machine, changes, causes):
    pid = server.pid
    with SteadyLoad(server.client, pause=0.5) as load:
        run = server.attempt(**changes)
    assert not run.ok
    assert [cause for cause in causes if cause not in run.error] == [], run
    assert load.failures == 0
    assert server.pid == pid
    assert len(machine.active_units()) == 1
