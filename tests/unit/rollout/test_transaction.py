# SPDX-License-Identifier: GPL-3.0-or-later
"""What a transaction records and reports, on a host in a folder."""

import errno
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils import _paths
from ansible_collections.gpufleet.inference.plugins.module_utils._checks import capacity
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.outcome import Outcome
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Failure
from ansible_collections.gpufleet.inference.plugins.module_utils._handover.journal import Journal
from ansible_collections.gpufleet.inference.plugins.module_utils._report import Report
from ansible_collections.gpufleet.inference.plugins.module_utils._service.request import Operation
from ansible_collections.gpufleet.inference.plugins.module_utils._service.store import Store
from ansible_collections.gpufleet.inference.plugins.module_utils._systemd.syntax import section
from scratch_host import entry, with_revision

ALIVE = Outcome("same_process", "passed", "")


def at_speed(scratch, rate):
    def checks(_texts, expected):
        answer = (SimpleNamespace(tokens=rate + 1), 0, 1)
        server = SimpleNamespace(generates=True)
        probe = SimpleNamespace(expected=expected, server=server, budget=int, timed=lambda *_: answer)
        found = capacity.speed(probe)
        return [Outcome("speed", found.status, found.message, value=found.value), ALIVE]

    scratch.checks = checks


def test_a_full_disk_does_not_hide_what_was_committed_before(scratch, monkeypatch):
    reach = Journal.reach

    def full_for_the_second(journal, stage):
        if journal.moves[0].name == "second":
            raise OSError(errno.ENOSPC, "No space left on device")
        return reach(journal, stage)

    monkeypatch.setattr(Journal, "reach", full_for_the_second)
    result = scratch.run(entry(), entry(name="second", port=30001))
    assert (result.failed, result.changed, result.pending) == (True, True, ["second"])
    assert [(each.name, each.done) for each in result.services] == [("api", True)]
    assert "No space left" in result.msg


def test_verify_holds_the_speed_against_the_commits_and_does_not_lower_the_bar(scratch):
    wanted = entry(expect={"min_speed_ratio": 0.8})
    at_speed(scratch, 100)
    assert not scratch.run(wanted).failed
    at_speed(scratch, 85)
    assert not scratch.run(wanted, operation=Operation.VERIFY).failed
    at_speed(scratch, 70)
    assert "against 100" in scratch.run(wanted, operation=Operation.VERIFY).msg
    assert "against 100" in scratch.run(wanted | {"args": {"dtype": "half"}}).msg
    assert Store.load("api").live().number == 1
    # The host is known to be slow, which a change that cannot affect the speed is not blamed for.
    assert not scratch.run(wanted | {"api_key": "second-key"}).failed


@pytest.mark.parametrize("state", ["started", "restarted"])
def test_what_needs_no_new_revision_is_stored_with_the_live_one(scratch, state):
    scratch.run(entry())
    scratch.prepare = lambda change: replace(change, revision=change.live)
    scratch.run(entry(state=state, drain_timeout=9, share_gpus=True))
    live = Store.load("api").live()
    assert (live.number, live.share_gpus, live.entry["drain_timeout"]) == (1, True, 9)
    assert "TimeoutStopSec=9\n" in (_paths.UNITS / "sglang-api.service").read_text()


@pytest.mark.parametrize(("change", "excused"), [({"api_key": "second-key"}, False), ({"args": {"label": "x"}}, True)])
def test_a_known_failure_of_the_key_is_not_excused_when_the_key_is_replaced(scratch, change, excused):
    scratch.run(entry())
    scratch.checks = lambda _texts, _expected: [Outcome("api_key", "failed", "served without it"), ALIVE]
    assert scratch.run(entry(), operation=Operation.VERIFY).failed
    assert scratch.run(entry(**change)).failed is not excused


def test_a_secret_is_hidden_in_text_and_leaves_names_and_actions_whole(scratch):
    scratch.run(entry())
    report = Report()
    report.redact.add(["api", "none", "passed", "apply"])
    result = report.outcome_of(lambda: scratch.run(entry()))
    (found,) = result["services"]
    assert (result["operation"], found["name"], found["action"]) == ("apply", "api", "none")
    assert found["checks"][0]["status"] == "passed"
    assert result["msg"].startswith("********: unchanged")


@pytest.mark.parametrize("steps_taken", range(7))
def test_a_caller_that_stops_between_two_steps_gets_the_old_server_back(scratch, steps_taken):
    scratch.run(entry(args={"label": "old"}))
    handover = scratch.handover(entry(args={"label": "new"}))
    with pytest.raises(Failure, match="called off"), handover:
        for step in handover.steps[:steps_taken]:
            step()
    assert list(scratch.running) == ["sglang-api.service"]
    assert (handover.committed, Store.load("api").rejected, _paths.HANDOVER.exists()) == ({}, {}, False)


def test_a_companion_runs_on_until_its_own_text_changes_and_goes_with_the_service(scratch):
    def with_watcher(command):
        companions = {"watcher.service": section("Service", ExecStart=command)}
        scratch.prepare = lambda change: replace(
            change, revision=replace(with_revision(change).revision, companions=companions)
        )

    name = "sglang-api:watcher.service"
    with_watcher("/one")
    scratch.run(entry())
    assert f"Wants={name}" in scratch.texts()
    scratch.systemctl("start", name)
    scratch.run(entry(args={"label": "second"}))
    assert name in scratch.running

    with_watcher("/two")
    scratch.run(entry(args={"label": "third"}))
    assert name not in scratch.running
    assert "/two" in (_paths.UNITS / name).read_text()
    scratch.run(entry(state="absent"))
    assert list(_paths.UNITS.glob("sglang*")) == []


def test_trials_never_enter_the_history(scratch):
    for label in "abcde":
        scratch.run(entry(args={"label": label}))
    for label in "xy":
        scratch.run(entry(args={"label": label}), operation=Operation.TRY)
    assert Store.load("api").history == [1, 2, 3, 4, 5, 7]
    assert scratch.run(entry(args={"label": "e"})).services[0].reasons == ["the comparison is over"]
    assert (Store.load("api").history, Store.load("api").rejected) == ([1, 2, 3, 4, 5], {})


def test_an_idle_run_fails_while_the_server_is_known_to_give_no_answers(scratch):
    assert not scratch.run(entry()).failed
    scratch.checks = lambda _texts, _expected: [Outcome("generation", "failed", "it repeats itself"), ALIVE]
    assert scratch.run(entry(), operation=Operation.VERIFY).failed
    with pytest.raises(Failure, match="the check generation failed: it repeats itself"):
        scratch.run(entry())
    scratch.checks = lambda _texts, _expected: [Outcome("generation", "passed", ""), ALIVE]
    assert not scratch.run(entry(), operation=Operation.VERIFY).failed
    assert not scratch.run(entry()).failed
