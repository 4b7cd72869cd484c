# SPDX-License-Identifier: GPL-3.0-or-later
"""What only the whole fleet shows: its order, its keys, and which hosts a rollback takes."""

from __future__ import annotations

import pytest
from ansible_collections.gpufleet.inference.plugins.plugin_utils._fleet import guards, planning
from test_fleet_plans import answer, service

OPEN = {"host": "0.0.0.0", "port": 30000, "model": "/m"}


def pending(name="api", action="restart", **outlook):
    return answer(name, action) | {"outlook": {"before": OPEN, "after": OPEN, **outlook}}


def plan(hosts, results, variables=None, **options):
    hostvars = {"gw": {}} | {host: {"sglang_services": each, **(variables or {})} for host, each in hosts.items()}
    for host, result in results.items():
        hostvars[host]["sglang_result"] = result if isinstance(result, dict) else {"services": result}
    usual = {"operation": "apply", "revert": False, "only": "", "batch_size": 9, "check_mode": False}
    return planning.begin(hostvars, list(results), usual | {"servers": list(hosts), "gateways": ["gw"]} | options)


def same(count, **options):
    return {f"h{number}": [service(**options)] for number in range(1, count + 1)}


def test_the_sick_replica_goes_first():
    assert plan(same(3), {host: [pending(is_sick=host == "h3")] for host in same(3)}).batches[0] == ["h3"]


def test_a_replica_may_not_retreat_to_where_its_gateway_cannot_follow():
    hosts = same(2, host="127.0.0.1")
    rollout = plan(hosts, {host: [pending(after=OPEN | {"host": "127.0.0.1"})] for host in hosts})
    assert "the gateway gw cannot reach it" in rollout.errors["h1"]
    assert rollout.batches == []


@pytest.mark.parametrize(
    ("covered", "options", "words"),
    [
        (1, {}, "leaves out h2/api"),
        (2, {"limit": ["h1", "h2"]}, "leaves out gw"),
    ],
)
def test_a_new_key_must_cover_the_gateway_and_all_behind_it(covered, options, words):
    rollout = plan(same(2), {host: [pending(replaces_key=True)] for host in same(covered)}, **options)
    assert words in rollout.errors["h1"]


def test_a_new_key_reaches_each_models_first_half_first_and_needs_room_for_that():
    hosts = same(2) | {host: [service(model="/other")] for host in ("o1", "o2")}
    results = {host: [pending(replaces_key=True)] for host in hosts}
    assert plan(hosts, results).batches == [["h1"], ["o1"], ["h2"], ["o2"]]
    crowded = plan(same(4), {host: [pending(replaces_key=True)] for host in same(4)}, {"sglang_min_replicas": 3})
    assert "as few as 2 replicas" in crowded.errors["h1"]


def test_no_request_is_held_for_a_port_that_goes_to_another_model():
    hosts = {"h1": [service(port=30001), service("b", "/b"), service("c", "/c", port=30002)]}
    b, c = {**OPEN, "model": "/b"}, {**OPEN, "model": "/c", "port": 30002}
    changes = [pending(after=OPEN | {"port": 30001}), pending("b", before=b | {"port": 30001}, after=b)]
    rollout = plan(hosts, {"h1": [*changes, pending("c", before=c, after=c)]})
    (entry,) = guards.leaving(rollout, "h1", ["api", "b", "c"])
    assert [worker["hold"] for worker in entry["workers"]] == [False, False, True]


def test_a_renamed_service_is_not_its_own_missing_replica():
    hosts = {"h1": [service("old", state="absent"), service("new")]}
    rollout = plan(hosts, {"h1": [pending("old", "remove", after=None), pending("new", "start", before=None)]})
    (entry,) = guards.leaving(rollout, "h1", ["old", "new"])
    assert (entry["workers"][0]["name"], entry["workers"][0]["min_replicas"]) == ("h1/old", 0)


def at(now, earlier, changed_at, run=""):
    positions = {"api": {"now": {"--x": now}, "earlier": earlier and {"--x": earlier}, "changed_at": changed_at}}
    positions["api"]["changed_by"] = run
    if earlier:
        return {"services": [pending(action="rollback")], "positions": positions, "objection": ""}
    return {"services": [], "positions": positions, "objection": "no earlier revision", "msg": "no earlier revision"}


@pytest.mark.parametrize(
    ("first", "second", "moved"),
    [
        (at("c", "b", 3), at("c", "b", 4), ["h1", "h2"]),
        (at("c", "b", 3), at("b", "a", 2), ["h1"]),
        (at("b", "a", 3), at("a", None, 2), ["h1"]),
        (at("16", "4", 3, "last"), at("8", "2", 2, "earlier"), ["h1"]),
        (at("16", "4", 3, "last"), at("32", "8", 4, "last"), ["h1", "h2"]),
        (at("c", "b", 3, "canary"), at("c", "b", 4, "rest"), ["h1", "h2"]),
        (at("hidden", "hidden", 3, "last"), at("hidden", "hidden", 2, "earlier"), ["h1"]),
        (at("a", "b", 1), at("b", "a", 2), ["h2"]),
    ],
)
def test_a_rollback_takes_only_the_hosts_that_the_last_change_reached(first, second, moved):
    rollout = plan(same(2), {"h1": first, "h2": second}, operation="rollback")
    assert (rollout.dump()["order"], rollout.errors) == (moved, {})


def test_a_host_that_should_go_back_and_cannot_stops_the_rollback():
    rollout = plan(same(2), {"h1": at("b", "a", 3), "h2": at("b", None, 2)}, operation="rollback")
    assert (rollout.batches, rollout.errors) == ([], {"h2": "no earlier revision"})
