# SPDX-License-Identifier: GPL-3.0-or-later
"""Changes of the gateway and of its workers, against a stand-in for SMG's control plane."""

from __future__ import annotations

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.outcome import Outcome
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Failure, Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._gateway import (
    install,
    keys,
    membership,
    restart,
    roster,
)
from ansible_collections.gpufleet.inference.plugins.module_utils._gateway.control_plane import Worker
from ansible_collections.gpufleet.inference.plugins.module_utils._gateway.roster import Member
from ansible_collections.gpufleet.inference.plugins.module_utils._gateway.settings import Settings
from ansible_collections.gpufleet.inference.plugins.module_utils._http import Client
from ansible_collections.gpufleet.inference.plugins.module_utils._report import Report

A, B = "http://a.invalid:1", "http://b.invalid:1"
OLD = Settings("1.13.0", "127.0.0.1", 1, "127.0.0.1", 2, "key", "admin", 120, {})
NEW = replace(OLD, args={"policy": "random"})


class Gateway:
    """Uses what the manifest lists, and goes on listing the others as draining."""

    def __init__(self):
        self.held, self.unused, self.dead = set(), set(), set()

    def manifest(self):
        return {each["url"] for each in json.loads(roster.MANIFEST.read_text())["workers"]}

    def workers(self):
        used = self.manifest() - self.unused
        return {
            url: Worker(url, url, "m", "ready" if url in used else "draining", url in self.held, {}) for url in (A, B)
        }

    def wait(self, reached, what, _patience=None):
        if not reached(self.workers()):
            raise Failure(f"did not {what}")
        return self.workers()

    def hold(self, worker):
        self.held.add(worker.url)

    def set_apart(self, worker):
        return worker

    def refresh(self, worker, _patience=None):
        return worker


@pytest.fixture
def gateway(tmp_path, monkeypatch):
    stand_in = Gateway()
    monkeypatch.setattr(roster, "MANIFEST", tmp_path / "workers.json")
    monkeypatch.setattr(roster, "_RECORD", tmp_path / "roster.json")
    monkeypatch.setattr(membership, "STATE", tmp_path)
    monkeypatch.setattr(Settings, "load", lambda: OLD)
    monkeypatch.setattr(Client, "status", lambda client, *_path, **_options: client.url not in stand_in.dead and 200)
    monkeypatch.setattr(restart.control, "status", lambda _unit: SimpleNamespace(up=False))
    monkeypatch.setattr(restart.Hold, "end", lambda _hold: None)
    for module in (membership, restart):
        monkeypatch.setattr(module, "ControlPlane", lambda *_settings: stand_in)
    roster.save({"a": Member(A), "b": Member(B)})
    return stand_in


def wish(name, state="present", **options):
    entry = {"name": name, "url": None, "state": state, "min_replicas": 0, "replicas": [], "checks": [], **options}
    result = membership.converge({"workers": [entry], "timeout": 1}, Report(), check_mode=False)
    return [worker["status"] for worker in result["workers"]]


def test_one_of_two_leaves_and_the_other_is_then_refused(gateway):
    assert wish("a", "drained", min_replicas=1) == ["out"]
    with pytest.raises(Refused, match="leave 0 live"):
        wish("b", "drained", min_replicas=1)
    assert gateway.manifest() == {B}


def test_the_last_worker_is_held_although_a_removed_one_is_still_listed(gateway):
    wish("b", "absent")
    assert wish("a", "drained") == ["held"]
    assert gateway.manifest() == {A}


def test_draining_a_misspelt_name_is_refused_unless_its_address_says_it_is_new(gateway):
    with pytest.raises(Refused, match="no worker aa, only: a, b"):
        wish("aa", "drained")
    assert wish("new", "drained", url="http://new.invalid:1") == []


def test_a_renamed_worker_is_neither_kept_out_nor_kept_in_by_its_old_name(gateway):
    wish("a", "drained")
    assert wish("renamed", url=A) == ["ready"]
    wish("renamed", "absent")
    assert gateway.manifest() == {B}


def test_a_worker_that_failed_through_the_gateway_gets_in_only_by_passing(gateway, monkeypatch):
    monkeypatch.setattr(membership.suite, "verify", lambda *_given, **_options: [Outcome("reasoning", status, "leak")])
    status = "failed"
    for checks in (["reasoning"], []):
        with pytest.raises(Failure, match="a fails through the gateway: reasoning: leak"):
            wish("a", url=A, checks=checks)
        assert gateway.manifest() == {B}
    status = "passed"
    assert wish("a", url=A) == ["ready"]
    assert roster.load()["a"] == Member(A)


@pytest.fixture
def starts(gateway, monkeypatch):
    """With any settings but the old ones, the gateway does not use the worker A."""
    started = []

    def start(settings, _members):
        started.append(settings)
        gateway.unused = set() if settings == OLD else {A}

    monkeypatch.setattr(restart, "_start", start)
    return started


def test_settings_with_which_the_gateway_loses_a_live_worker_are_taken_back(starts):
    with pytest.raises(Failure, match=f"(?s)does not use {A}.*previous settings again"):
        restart.replace(OLD, NEW)
    assert starts == [NEW, OLD]


def test_a_worker_that_died_meanwhile_is_not_held_against_the_settings(gateway, starts):
    gateway.dead = {A}
    restart.replace(OLD, NEW)
    assert starts == [NEW]


def test_the_old_key_goes_only_once_half_of_each_models_workers_have_the_new_one(monkeypatch):
    members = {name: Member(name) for name in ("m1", "m2", "m3", "n1")}
    has = dict.fromkeys(members, "key")
    monkeypatch.setattr(keys, "model_and_key", lambda url, _keys: (url[0], has[url]))
    between = keys.in_transition(OLD, replace(OLD, api_key="new"))
    assert between.keys == ["key", "new"]
    assert "--tenant-api-key=gpufleet:new" in str(between.environment())
    for changed in ("m1", "n1", "m2"):
        assert keys.switched(between, members) is None
        has[changed] = "new"
    final, members = keys.switched(between, members)
    assert (final.keys, roster.serving(members), members["m3"].parked) == (["new"], {"m1", "m2", "n1"}, True)


def test_an_unfinished_replacement_of_the_key_can_be_undone_but_not_overtaken():
    between = keys.in_transition(OLD, replace(OLD, api_key="new"))
    assert keys.in_transition(between, replace(OLD, api_key="new")) == between
    assert keys.in_transition(between, OLD).keys_to_come == ["new", "key"]
    with pytest.raises(Refused, match="unfinished"):
        keys.in_transition(between, replace(OLD, api_key="third"))


def test_a_full_disk_brings_the_old_settings_back(gateway, monkeypatch):
    def start(settings, _members):
        if settings == NEW:
            raise OSError("No space left on device")

    monkeypatch.setattr(restart, "_start", start)
    with pytest.raises(Failure, match=r"No space left on device\nIt runs with its previous settings again"):
        restart.replace(OLD, NEW)


def test_a_parser_that_dies_in_silence_is_a_refusal(monkeypatch):
    monkeypatch.setattr(install, "run", lambda *_argv, **_options: SimpleNamespace(returncode=-9, stderr=""))
    with pytest.raises(Refused, match="status -9"):
        install._validate(NEW)


def test_a_worker_keeps_its_address_unless_the_new_one_answers(gateway):
    gateway.dead = {"http://typo.invalid:1"}
    with pytest.raises(Refused, match="check sglang_address"):
        wish("a", url="http://typo.invalid:1")
    assert gateway.manifest() == {A, B}
