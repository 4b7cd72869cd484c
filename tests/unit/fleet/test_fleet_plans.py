# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import json

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._service.request import Action
from ansible_collections.gpufleet.inference.plugins.plugin_utils._fleet import (
    batches,
    guards,
    inventory,
    planning,
    state,
    summary,
)
from ansible_collections.gpufleet.inference.plugins.plugin_utils._fleet.plays import Plays
from hypothesis import given, settings
from hypothesis import strategies as st

SKIPPED = {"skipped": True}


def service(name="api", model="/m", **options):
    return {"name": name, "model": model, "host": "0.0.0.0", **options}


def answer(name, action, done=False, revision=1, checks=()):
    found = {"revision": revision, "version": "1.0.1", "url": "http://127.0.0.1:30000", "checks": list(checks)}
    return {"name": name, "action": action, "done": done, **found}


def plan(hosts, actions=None, hidden=(), gateways=(), variables=None, **options):
    """Every service is to be restarted, unless `actions` says otherwise for its host."""
    hostvars = {gateway: {} for gateway in gateways}
    for host, services in hosts.items():
        result = {"services": [answer(each["name"], (actions or {}).get(host, "restart")) for each in services]}
        hostvars[host] = {"sglang_services": services, "sglang_result": result, **(variables or {})}
    defaults = {"operation": "apply", "revert": False, "only": "", "batch_size": 1, "check_mode": False}
    options = {**defaults, "servers": list(hosts), "gateways": list(gateways), **options}
    return planning.begin(hostvars, [host for host in hosts if host not in hidden], options)


def replicas(count):
    return {f"h{number}": [service()] for number in range(1, count + 1)}


def finish(rollout, host, change, capacity=None, leaving=None, returning=None):
    capacity, leaving, returning = (SKIPPED if step is None else step for step in (capacity, leaving, returning))
    state.record(rollout, host, ["api"], state.Wave.of(capacity, leaving, change, returning), undo=False)
    state.choose_reverts(rollout)
    return {row.host: row.outcome for row in rollout.rows}


def committed(revision=2, **options):
    return {"services": [answer("api", "restart", True, revision, **options)]}


def test_one_canary_comes_before_the_batches():
    assert plan(replicas(6), batch_size="50%").batches == [["h1"], ["h2", "h3", "h4"], ["h5", "h6"]]


def test_each_model_has_its_own_canary():
    hosts = replicas(3) | {name: [service(model="/other")] for name in ("o1", "o2", "o3")}
    assert plan(hosts, batch_size=9).batches == [["h1"], ["h2", "h3", "o1"], ["o2", "o3"]]


def test_unchanged_hosts_are_in_no_batch_and_new_ones_go_first():
    assert plan(replicas(3), {"h1": "none", "h3": "start"}).dump()["order"] == ["h3", "h2"]


@settings(max_examples=40, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from(["/a", "/b"]), min_size=1, max_size=3), min_size=1, max_size=6), st.integers(1, 6)
)
def test_no_step_takes_out_the_last_of_several_replicas(layout, batch_size):
    hosts = {
        f"h{number}": [service(f"s{slot}", model, port=30000 + slot) for slot, model in enumerate(models)]
        for number, models in enumerate(layout)
    }
    rollout = plan(hosts, batch_size=batch_size)
    changed = []
    for batch in rollout.batches:
        assert len(batch) <= batch_size
        for wave in zip(*(rollout.waves[host] for host in batch), strict=True):
            out = [f"{host}/{name}" for host, names in zip(batch, wave, strict=True) for name in names]
            changed += out
            for model in ("/a", "/b"):
                pool = {each.name for each in rollout.fleet if each.model == model}
                assert len(pool) < 2 or pool - set(out)
    assert sorted(changed) == sorted(each.name for each in rollout.fleet)


def test_a_new_replica_starts_before_its_twin_on_the_same_host_restarts():
    fleet = plan({"h1": [service(), service("twin", port=30001)]}).fleet
    assert batches.waves(fleet, {"h1/api": Action.RESTART, "h1/twin": Action.START}) == {"h1": [["twin"], ["api"]]}


def test_batches_shrink_to_keep_the_wanted_replicas():
    rollout = plan(replicas(5), batch_size=5, variables={"sglang_min_replicas": "3"})
    assert rollout.batches == [["h1"], ["h2", "h3"], ["h4", "h5"]]


def test_hosts_that_the_limit_hides_are_counted_and_asked():
    rollout = plan(replicas(2), hidden=["h2"])
    assert guards.capacity(rollout, {"h1": ["api"]}, undo=False) == [
        {"name": "/m", "leaving": ["http://h1:30000"], "staying": ["http://h2:30000"], "min_replicas": 1}
    ]


def test_servers_on_loopback_are_nobodys_replicas():
    rollout = plan({host: [service(host="localhost")] for host in ("h1", "h2")}, gateways=["gw"])
    assert guards.capacity(rollout, {"h1": ["api"]}, undo=False) == guards.leaving(rollout, "h1", ["api"]) == []


def test_retiring_a_whole_model_needs_no_replica():
    hosts = {host: [service(state="stopped")] for host in ("h1", "h2")}
    assert not plan(hosts, {"h1": "stop", "h2": "stop"}, variables={"sglang_min_replicas": 1}).errors


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"batch_size": "0"}, "sglang_batch_size"),
        ({"batch_size": "two"}, "sglang_batch_size"),
        ({"batch_size": "1,50%"}, "one number of hosts or one percentage"),
        ({"revert": "ture"}, "sglang_revert_on_failure must be true or false"),
        ({"variables": {"sglang_address": "node"}}, "h1/api and h2/api are both at http://node:30000"),
        ({"variables": {"sglang_services": []}}, "h1/api is not in the inventory"),
        ({"variables": {"sglang_services": "api"}}, "must be a list"),
        ({"only": 5}, "sglang_only names 5"),
        ({"only": "api, apy"}, "sglang_only names apy"),
        ({"variables": {"sglang_min_replicas": -1}}, "whole number"),
        ({"variables": {"sglang_min_replicas": 2}}, "only 1 other replicas"),
    ],
)
def test_a_plan_that_cannot_work_changes_nothing(options, complaint):
    rollout = plan(replicas(2), **options)
    assert rollout.batches == []
    assert complaint in summary.verdict(rollout)


def test_check_mode_shows_the_batches_and_runs_none():
    rollout = plan(replicas(2), check_mode=True)
    assert ([row.batch for row in rollout.rows], rollout.batches) == ([1, 2], [])


def test_the_state_survives_its_way_through_ansible_and_holds_no_key():
    rollout = plan({"h1": [service(api_key="hush-hush")]}, gateways=["gw"])
    text = json.dumps(rollout.dump())
    assert state.Rollout.load(json.loads(text)) == rollout
    assert "hush-hush" not in text


def test_a_gateway_takes_the_one_key_of_its_workers():
    hostvars = {"gw": {}, "h1": {"sglang_services": [service(api_key="a\n"), service("b", port=1, api_key="b")]}}
    with pytest.raises(Refused, match="h1/b differs"):
        inventory.gateway_key(hostvars, "gw", inventory.read(hostvars, ["h1"], ["gw"]))
    hostvars["gw"]["sglang_gateway_services"] = ["api"]
    assert inventory.gateway_key(hostvars, "gw", inventory.read(hostvars, ["h1"], ["gw"])) == "a"


def test_a_new_server_joins_the_gateway_only_in_its_own_step():
    rollout = plan(replicas(4), {"h1": "none", "h2": "start"}, hidden=["h4"], gateways=["gw"])
    states = {entry["name"]: entry["state"] for entry in guards.standing_workers(rollout.fleet, "gw", rollout)}
    assert states == {"h1/api": "present", "h3/api": "known", "h4/api": "known"}


def test_only_what_the_server_passed_is_checked_through_the_gateway():
    found = {"reasoning": "passed", "tool_calls": "failed"}
    checks = [{"name": name, "status": status, "message": ""} for name, status in found.items()]
    wave = state.Wave.of(SKIPPED, SKIPPED, committed(checks=checks), {})
    (item,) = guards.returning(plan({"h1": [service(port=1)]}, gateways=["gw"]), "h1", ["api"], wave)
    assert item["workers"] == [{"name": "h1/api", "url": "http://h1:30000", "checks": ["reasoning"]}]


@pytest.mark.parametrize(("revert", "reverted"), [(False, []), (True, ["h2", "h1"])])
def test_changed_hosts_go_back_latest_first_and_only_if_asked(revert, reverted):
    rollout = plan(replicas(4), revert=revert)
    finish(rollout, "h1", committed())
    finish(rollout, "h2", committed())
    outcomes = finish(rollout, "h3", {"failed": True, "msg": "no memory"})
    assert outcomes == {"h1": "changed", "h2": "changed", "h3": "failed", "h4": "pending"}
    assert list(rollout.reverts) == reverted


def test_a_restart_of_the_same_revision_is_not_reverted():
    rollout = plan(replicas(2), revert=True)
    finish(rollout, "h1", committed(revision=1))
    assert rollout.reverts == {}


@pytest.mark.parametrize(("trouble", "reverted"), [("failed", ["h1"]), ("unreachable", [])])
def test_a_server_that_fails_behind_the_gateway_goes_back_unasked(trouble, reverted):
    rollout = plan(replicas(2), gateways=["gw"])
    returning = {trouble: True, "results": [{trouble: True, "item": {"gateway": "gw"}, "msg": "leak"}]}
    finish(rollout, "h1", committed(), returning=returning)
    assert (list(rollout.reverts), rollout.errors) == (reverted, {"h1": "gateway gw: leak"})


def test_after_a_refusal_an_earlier_result_is_not_taken_for_this_one():
    rollout = plan(replicas(2))
    assert finish(rollout, "h1", committed(), capacity={"failed": True, "msg": "too few"})["h1"] == "pending"


@pytest.mark.parametrize(("value", "size"), [("", 1), (" 3 ", 3), ("1%", 1), ("100%", 30)])
def test_batch_sizes_as_a_survey_gives_them(value, size):
    assert batches.size(value, 30) == size


@pytest.mark.parametrize(("written", "meant"), [("on", True), ("True", True), ("off", False), ("", False), (1, True)])
def test_the_revert_switch_as_text(written, meant):
    assert plan(replicas(2), revert=written).revert_all is meant


def test_while_the_port_changes_replicas_are_asked_where_they_listen_now():
    rollout = plan({host: [service(port=31000)] for host in ("h1", "h2", "h3")})
    moved = {"services": [answer("api", "restart", True, 2) | {"url": "http://127.0.0.1:31000"}]}
    finish(rollout, "h1", moved)
    (model,) = guards.capacity(rollout, {"h2": ["api"]}, undo=False)
    assert (model["leaving"], model["staying"]) == (["http://h2:30000"], ["http://h1:31000", "http://h3:30000"])


def test_a_replica_is_removed_only_after_the_others_have_restarted():
    hosts = {"o1": [service(model="/other")], "h1": [{"name": "api", "state": "absent"}], "h2": [service()]}
    assert plan(hosts, {"h1": "remove"}, batch_size=9).batches == [["o1"], ["h2"], ["h1"]]


def test_on_one_host_the_replica_that_stops_leaves_the_gateway_first():
    rollout = plan({"h1": [service(), service("twin", port=30001, state="stopped")]}, gateways=["gw"])
    (item,) = guards.leaving(rollout, "h1", ["api", "twin"])
    assert [(each["name"], each["min_replicas"]) for each in item["workers"]] == [("h1/twin", 1), ("h1/api", 0)]


@pytest.mark.parametrize(
    ("address", "url"), [("LLM1", "http://llm1:30000"), ("[2001:DB8::1]", "http://[2001:db8::1]:30000")]
)
def test_a_worker_returns_under_the_address_with_which_it_joined(address, url):
    rollout = plan({"h1": [service(host="::")]}, gateways=["gw"], variables={"sglang_address": address})
    (item,) = guards.returning(rollout, "h1", ["api"], state.Wave.of(SKIPPED, SKIPPED, committed(), {}))
    assert guards.standing_workers(rollout.fleet, "gw", rollout)[0]["url"] == item["workers"][0]["url"] == url


def test_args_given_as_text_name_the_model():
    assert plan({"h1": [service(args='{"served_model_name": "qwen"}')]}).fleet[0].model == "qwen"


def test_a_gateway_may_name_the_service_of_another_fleet_but_not_a_misspelt_one():
    hostvars = {"h1": {"sglang_services": [service()]}, "o1": {"sglang_services": [service("other")]}}
    assert inventory.read(hostvars | {"gw": {"sglang_gateway_services": "api, other"}}, ["h1"], ["gw"])[0].gateways
    with pytest.raises(Refused, match="names apy, but no host"):
        inventory.read(hostvars | {"gw": {"sglang_gateway_services": ["apy"]}}, ["h1"], ["gw"])


def test_a_key_that_yaml_took_for_a_number_is_refused():
    with pytest.raises(Refused, match="sglang_gateway_api_key as text"):
        inventory.gateway_key({"gw": {"sglang_gateway_api_key": 0o123}}, "gw", [])


def test_abbreviated_flags_are_read_as_the_host_reads_them():
    hosts = {host: [service(model=f"/{host}", args={"served-model": "q", "ssl-cert": "/c"})] for host in ("h1", "h2")}
    assert [(each.model, each.url) for each in plan(hosts).fleet] == [("q", f"https://{host}:30000") for host in hosts]


@pytest.mark.parametrize(("action", "outcome", "fails"), [("restart", "pending", True), ("none", "unchanged", False)])
def test_a_change_that_was_not_carried_out_is_not_called_changed(action, outcome, fails):
    rollout = plan(replicas(2))
    assert finish(rollout, "h1", {"services": [answer("api", action)]})["h1"] == outcome
    assert bool(rollout.errors) is fails


def test_what_was_committed_before_a_failure_is_reverted():
    rollout = plan(replicas(2), revert=True)
    finish(rollout, "h1", {"failed": True, "msg": "No space left on device", **committed()})
    assert list(rollout.reverts) == ["h1"]


@pytest.mark.parametrize("action", ["relink", "update"])
def test_a_change_that_leaves_the_process_alone_drains_nothing(action):
    rollout = plan(replicas(2), {"h1": action}, gateways=["gw"])
    assert guards.leaving(rollout, "h1", ["api"]) == []


def plays(goal="apply", hosts=1, **variables):
    names = [f"h{number}" for number in range(hosts)]
    return Plays({"ansible_play_hosts_all": names, **variables}.get, lambda _pattern: names, goal)


@pytest.mark.parametrize(
    ("asked", "operation"),
    [
        (plays(), "apply"),
        (plays(hosts=2), "prepare"),
        (plays(hosts=2, ansible_play_hosts_all=["h0"]), "prepare"),
        (plays(groups={"sglang_gateways": ["gw"]}), "prepare"),
        (plays(sglang_min_replicas=1), "prepare"),
        (plays(hosts=2, ansible_check_mode=True), "apply"),
        (plays("rollback"), "rollback"),
        (plays("rollback", hosts=2), "prepare_rollback"),
        (plays("verify", hosts=2), "verify"),
    ],
)
def test_only_a_lone_host_is_changed_in_the_first_pass(asked, operation):
    assert asked.first_pass() == {"operation": operation}


@pytest.mark.parametrize(("goal", "asked"), [("apply", "rollback"), ("apply", "prepare"), ("verify", "apply")])
def test_a_playbook_refuses_another_operation(goal, asked):
    with pytest.raises(Refused, match=f"sglang_operation={asked} is for the role"):
        plays(goal, sglang_operation=asked).first_hosts()


def test_the_key_of_a_hidden_host_is_not_read_unless_a_gateway_needs_it():
    hosts = {"h1": [service()], "h2": [service(api_key=12345)]}
    assert not plan(hosts, hidden=["h2"]).errors
    assert "api_key as text" in summary.verdict(plan(hosts, hidden=["h2"], gateways=["gw"]))
