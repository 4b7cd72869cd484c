# SPDX-License-Identifier: GPL-3.0-or-later
"""From a request and a snapshot to a plan. Nothing here reads a host."""

from dataclasses import FrozenInstanceError, replace
from pathlib import Path

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Failure, Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._plan.change import Change
from ansible_collections.gpufleet.inference.plugins.module_utils._plan.decide import decide, require_not_rejected
from ansible_collections.gpufleet.inference.plugins.module_utils._service import service, settings
from ansible_collections.gpufleet.inference.plugins.module_utils._service.request import Action, Operation, Request
from ansible_collections.gpufleet.inference.plugins.module_utils._service.revision import HandWritten
from ansible_collections.gpufleet.inference.plugins.module_utils._service.slots import Slot
from ansible_collections.gpufleet.inference.plugins.module_utils._service.snapshot import (
    Deployment,
    Earlier,
    Edit,
    Snapshot,
)
from ansible_collections.gpufleet.inference.plugins.module_utils._service.store import Store
from ansible_collections.gpufleet.inference.plugins.module_utils._systemd.control import Status
from scratch_host import entry, with_revision

ACTIVE = Status(True, "active", 7, "", "success", 0, False, 0)
INACTIVE = replace(ACTIVE, state="inactive", main_pid=0)
KEYS = {"api-key": ["first-key"]}
EDITED = {"edited_files": [Path("/unit")], "edit": Edit([Path("/unit")], ["--label: -> mine"], {}, {"--label": "mine"})}
MANAGED = {"python": None, "version": "1.0.1"}


def revision(number=1, **options):
    blank = Change(service.parse(entry(**options), {}), Store("any", last_number=number - 1), None)
    return with_revision(replace(blank, config=settings.interpret(blank.service, blank.python, {}, {}))).revision


def deployed(name="api", live=None, **facts):
    store = Store(name, "a", [1, 2] if "earlier" in facts else [1], 2, KEYS)
    return Deployment(
        **{"store": store, "live": live or revision(), "slot": Slot(name, "a"), "status": ACTIVE, "keys": KEYS, **facts}
    )


def plan(entries, *olds, **options):
    host = Snapshot({old.store.name: old.store for old in olds}, {old.store.name: old for old in olds})
    return decide(Request(entries, **options), service.parse_all(entries, {}), host)


def change(wanted, old=None, **options):
    (found,) = plan([wanted], *filter(None, [old]), **options).changes
    return found


@pytest.mark.parametrize(
    ("options", "facts", "action", "reasons"),
    [
        ({}, None, "start", ["it is not deployed yet"]),
        ({}, {}, "none", []),
        ({"stall_timeout": 9, "standby": False, "share_gpus": True, "expect": {"skip": ["speed"]}}, {}, "none", []),
        ({"args": {"label": "x"}, "env": {"A": 1}}, {}, "restart", ["--label changes", "env.A changes"]),
        ({"api_key": "second-key"}, {}, "restart", ["--api-key changes"]),
        ({"state": "restarted"}, {}, "restart", ["a restart was asked for"]),
        ({}, {"status": INACTIVE}, "start", ["it is not running"]),
        ({}, {"runs_its_revision": False}, "restart", ["the running process has other arguments"]),
        ({}, {"has_unit": False}, "restart", ["its unit is missing"]),
        ({}, {"has_runtime": False}, "none", []),
        (
            MANAGED,
            {"has_runtime": False, "live": revision(**MANAGED)},
            "restart",
            ["its runtime has to be built again"],
        ),
        ({}, {"enabled": False}, "none", []),
        ({}, {"enabled": False, "held_back": True}, "relink", ["it would not start at boot"]),
        ({}, {"is_apart": True}, "update", ["its unit becomes a plain file"]),
        ({}, {"is_apart": True, **EDITED}, "relink", ["its unit becomes a plain file"]),
        ({}, {"is_suspended": True}, "restart", ["its process is frozen"]),
        ({}, {"altered_keys": {}}, "restart", ["its file of keys was altered"]),
        ({}, {"moved_links": ["/m"]}, "restart", ["/m leads to another model"]),
        ({"firewall": False}, {}, "restart", ["firewall changes"]),
        ({"drain_timeout": 9}, {}, "update", ["drain_timeout changes"]),
        ({"drain_timeout": 9}, {"drop_ins": [Path("/drop-in")]}, "update", ["drain_timeout changes"]),
        ({"drain_timeout": 9}, EDITED, "none", []),
        ({"state": "stopped"}, {}, "stop", []),
        ({"state": "stopped"}, {"status": INACTIVE}, "stop", []),
        ({"state": "stopped"}, {"status": INACTIVE, "enabled": False}, "none", []),
        ({"state": "stopped"}, None, "none", []),
        ({"state": "absent"}, {"status": INACTIVE}, "remove", []),
        ({"state": "absent"}, None, "none", []),
    ],
)
def test_the_action_and_its_reasons(options, facts, action, reasons):
    found = change(entry(**options), None if facts is None else deployed(**facts))
    assert (found.action, list(found.reasons)) == (Action(action), reasons)


def test_a_plan_cannot_be_edited():
    with pytest.raises(FrozenInstanceError):
        change(entry()).action = Action.STOP


def test_a_version_that_is_left_out_stays_and_so_does_what_auto_chose():
    live = replace(
        revision(python=None, version="0.5.23", reasoning_parser="qwen3"),
        requested_version="0.5.23",
        chosen={"reasoning-parser": "qwen3"},
    )
    wanted = entry(python=None, reasoning_parser="auto")
    assert change(wanted, deployed(live=live)).action is Action.NONE
    assert "--reasoning-parser changes" in change(wanted | {"model": "/other"}, deployed(live=live)).reasons


def test_verify_and_only_select_without_changing():
    entries = [entry(args={"label": "x"}), entry(name="off", state="stopped"), entry(name="new", port=1)]
    verified = plan(entries, deployed(), operation=Operation.VERIFY)
    assert ([each.name for each in verified.changes], verified.pending) == (["api", "new"], [])
    assert [each.name for each in plan(entries, deployed(), only=["new"]).changes] == ["new"]


def test_a_port_is_refused_while_another_service_keeps_it():
    with pytest.raises(Refused, match="new and api would both use port 30000"):
        plan([entry(name="new")], deployed())
    assert len(plan([entry(name="new"), entry(state="stopped")], deployed()).pending) == 2


def test_a_crashing_server_fails_only_an_idle_run():
    crashing = deployed(is_crashing=True, status=replace(ACTIVE, restarts=3))
    with pytest.raises(Failure, match="after 3 crash"):
        change(entry(), crashing)
    assert len(plan([entry(), entry(name="new", port=1)], crashing).pending) == 1


def test_a_deployed_service_cannot_adopt():
    with pytest.raises(Refused, match="deployed already"):
        change(entry(adopts="llm"), deployed())


def test_an_edit_is_shown_refused_kept_or_overwritten():
    old = deployed(**EDITED)
    assert "edited by hand in /unit" in plan([entry()], old).warnings[0]
    with pytest.raises(Refused, match="-e sglang_only=api"):
        change(entry(args={"label": "x"}), old, force=True)
    assert plan([entry(args={"label": "mine"})], old).warnings == ()
    assert change(entry(), old, force=True, overwrite=["api"]).reasons == ("an edit by hand is overwritten",)


def test_forcing_one_service_leaves_the_edit_of_another():
    entries = [entry(), entry(name="retried", port=1)]
    assert [each.name for each in plan(entries, deployed(**EDITED), force=True, overwrite=["retried"]).pending] == [
        "retried"
    ]


def test_a_rollback_takes_todays_key_even_to_a_revision_without_one():
    back = change(
        entry(), deployed(live=revision(2), earlier=Earlier(revision(api_key=None))), operation=Operation.ROLLBACK
    )
    assert (back.action, back.revision.number, back.keys) == (Action.ROLLBACK, 1, KEYS)


@pytest.mark.parametrize(
    ("own_keys", "harmless", "allowed", "reason"),
    [
        (KEYS, {}, False, ""),
        ({}, {}, False, "replaced key"),
        (KEYS, {"ExecStart": []}, False, "kills by name"),
        (KEYS, {"ExecStart": []}, True, ""),
    ],
)
def test_a_hand_written_unit_returns_only_where_that_is_safe(own_keys, harmless, allowed, reason):
    earlier = Earlier(replace(revision(), hand_written=HandWritten({}, False, harmless)), own_keys=own_keys)
    back = change(
        entry(allow_kill_by_name=allowed), deployed(live=revision(2), earlier=earlier), operation=Operation.ROLLBACK
    )
    assert bool(back.revision.hand_written) is not bool(reason)
    assert back.reasons[0].endswith(reason)


def test_a_rollback_needs_exactly_one_service_that_can_go_back():
    with pytest.raises(Refused, match="no earlier good revision"):
        change(entry(), deployed(), operation=Operation.ROLLBACK)
    entries, first = [entry(), entry(name="b", port=1)], deployed(earlier=Earlier(revision()))
    second = deployed("b", revision(port=1))
    assert [each.name for each in plan(entries, first, second, operation=Operation.ROLLBACK).changes] == ["api"]
    with pytest.raises(Refused, match="several services"):
        plan(entries, first, deployed("b", earlier=Earlier(revision())), operation=Operation.ROLLBACK)


@pytest.mark.parametrize(
    ("label", "action", "reason"),
    [
        ("original", "rollback", "the comparison is over"),
        ("variant", "restart", "it runs only as a trial"),
        ("third", "restart", "--label changes"),
    ],
)
def test_a_trial_never_stays(label, action, reason):
    variant = replace(revision(2, args={"label": "variant"}), trial=True)
    found = change(
        entry(args={"label": label}), deployed(live=variant, earlier=Earlier(revision(args={"label": "original"})))
    )
    assert (found.action, found.reasons) == (Action(action), (reason,))


def test_a_failed_attempt_is_refused_until_it_differs():
    first = with_revision(change(entry(args={"label": "x"}), deployed()))
    store = first.store.rejecting(first.revision.attempt(first.service.policy), "it failed")
    with pytest.raises(Refused, match="not tried again, because it failed"):
        require_not_rejected(replace(first, store=store))
    require_not_rejected(with_revision(change(entry(args={"label": "x"}, stall_timeout=900), deployed(store=store))))


@pytest.mark.parametrize(
    ("slip", "words", "meant"),
    [
        ({"api_key": None, "host": "127.0.0.1"}, "the inventory gives none", {"allow_unauthenticated": True}),
        ({"api_key": " ", "host": "127.0.0.1"}, "api_key is empty", {"allow_unauthenticated": True}),
        ({}, "gives no host", {"host": "127.0.0.1"}),
    ],
)
def test_a_lost_line_neither_opens_a_server_nor_cuts_it_off(slip, words, meant):
    old = deployed(live=revision(host="0.0.0.0"))
    with pytest.raises(Refused, match=words):
        change(entry(**slip), old)
    assert change(entry(**slip | meant), old).action is Action.RESTART


def test_a_key_replaced_by_hand_is_not_taken_back_unasked():
    old = deployed(altered_keys={"api-key": ["by-hand"]})
    with pytest.raises(Refused, match="has another key"):
        change(entry(), old)
    assert change(entry(api_key="by-hand"), old).action is Action.RESTART


def test_a_service_that_cannot_be_read_stops_no_other():
    def decided(*entries):
        host = Snapshot({"api": Store("api")}, {}, {"api": "its record is damaged"})
        return decide(Request(list(entries)), service.parse_all(entries, {}), host)

    found = decided(entry(), entry(name="other", port=1))
    assert [each.name for each in found.pending] == ["other"]
    assert "its record is damaged. Its server is left alone. Restore" in found.complaints[0]
    assert decided(entry(state="absent")).changes[0].action is Action.REMOVE
