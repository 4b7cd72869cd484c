# SPDX-License-Identifier: GPL-3.0-or-later
"""Rollback, keys, and restores that go wrong."""

from __future__ import annotations

import json
import time

from lab.deployment import SECRET, changed, finish
from lab.shim.lab_faults import SLOW_LOAD_SECONDS


def label(machine, service):
    return machine.client(service).request("/server_info").json()["label"]


def test_each_rollback_goes_one_revision_further(serving, api):
    second, third = (changed(api, args={"label": text}) for text in ("second", "third"))
    serving.deploy(second)
    serving.deploy(third)
    for expected in ("second", None):
        assert serving.play("rollback", third).ok
        assert label(serving, api) == expected

    pid = serving.pid(api)
    assert not serving.play("rollback", third).ok
    assert serving.pid(api) == pid


def test_rollback_does_not_bring_back_a_replaced_key(serving, api):
    rotated = changed(api, api_key=f"{SECRET}\"rotated' $%", args={"label": "new"})
    serving.deploy(rotated)
    assert serving.client(api).chat().status_code == 401

    assert serving.play("rollback", rotated).ok
    assert label(serving, rotated) is None
    assert serving.client(api).chat().status_code == 401
    assert serving.exposed_secrets() == []


def test_key_that_an_old_release_logs_is_kept_from_the_journal(boot, api):
    machine = boot(system="debian13")
    machine.deploy(changed(api, version="0.99.0"))
    journal = machine.host.shell("journalctl --sync; journalctl --identifier=sglang-api")
    assert "Load weight end" in journal
    assert SECRET not in journal


def test_failed_change_is_tried_again_when_forced(serving, api):
    service = changed(api, env={"LAB_BROKEN": "/run/lab-broken"})
    serving.host.shell("touch /run/lab-broken")
    assert not serving.attempt(service).ok
    serving.host.shell("rm /run/lab-broken")
    assert "force" in serving.attempt(service).error
    serving.deploy(service, sglang_force=True)
    assert "LAB_BROKEN" in serving.environment(api)


def test_failed_change_is_tried_again_once_less_is_expected(serving, api):
    demanding = changed(api, args={"label": "new"}, expect={"min_kv_tokens": 10_000})
    assert "kv_pool failed" in serving.attempt(demanding).error
    assert "not tried again" in serving.attempt(demanding).error
    assert serving.deploy(changed(demanding, expect={"min_kv_tokens": 1000})).changed


def test_a_verification_that_gets_no_answer_forgets_no_known_fault(serving, api):
    api = changed(api, env={"LAB_THROTTLE": "/run/slow"}, expect={"min_tokens_per_second": 20, "max_tokens": 10})
    serving.deploy(api)
    serving.host.shell("touch /run/slow")
    assert "min_tokens_per_second" in serving.play("verify", api).error
    chain = "type filter hook input priority 0; tcp dport 30000 reject with tcp reset;"
    serving.host.shell(f"nft 'add table inet cut {{ chain input {{ {chain} }}; }}'")
    assert "responsive" in serving.play("verify", api).error
    record = json.loads((serving.host.root / "var/lib/gpufleet/sglang/api/revisions/2.json").read_text())
    assert {check["name"] for check in record["checks"] if check["status"] == "failed"} == {"responsive", "speed"}


def test_what_an_abandoned_run_validated_is_judged_again(serving, api):
    serving.host.shell(f"cp -r {api['model']} /srv/model")
    pid, moved = serving.pid(api), changed(api, model="/srv/model")
    assert "cannot be taken out" in serving.attempt(moved, sglang_min_replicas=5).error
    serving.host.shell("chmod 600 /srv/model/config.json")
    assert "may not read /srv/model/config.json" in serving.attempt(moved, sglang_min_replicas=5).error
    assert "may not read /srv/model/config.json" in serving.attempt(moved).error
    assert serving.pid(api) == pid


def test_failed_restore_is_said_plainly(machine, api):
    service = changed(api, env={"LAB_BROKEN": "/run/lab-broken"})
    machine.deploy(service)
    machine.host.shell("touch /run/lab-broken")
    run = machine.attempt(changed(service, args={"label": "new"}))
    assert not run.ok
    assert "down" in run.error.lower()

    # systemd keeps trying. A run that met the server in mid-start would rightly say that it is not serving.
    machine.host.shell("rm /run/lab-broken")
    machine.await_answer(service)
    machine.deploy(service)
    assert label(machine, api) is None


def test_hang_is_given_up_on(serving, api):
    run = serving.attempt(changed(api, env={"LAB_FAULT": "hang_loading"}, stall_timeout=3))
    assert not run.ok
    assert "progress" in run.error
    assert serving.client(api).generates()
    assert "LAB_FAULT" not in serving.environment(api)


def test_slow_load_is_waited_for_and_shown(serving, api):
    run = serving.deploy(changed(api, env={"LAB_FAULT": "load_slowly"}, stall_timeout=SLOW_LOAD_SECONDS // 4))
    assert f"/{SLOW_LOAD_SECONDS}" in run.output
    assert serving.environment(api)["LAB_FAULT"] == "load_slowly"


def test_systemctl_restart_in_mid_swap_leaves_one_good_server(serving, api):
    with serving.mid_swap(api) as (run, service):
        serving.infra.run("systemctl restart sglang-api")
    assert finish(run).ok, run
    assert len(serving.active_units()) == 1
    assert serving.environment(api)["LAB_HOLD"] == service["env"]["LAB_HOLD"]

    restarted = time.time()
    serving.host.shell("systemctl restart sglang-api")
    serving.await_answer(api)
    assert serving.starts(api, restarted) == 1
    assert not serving.deploy(service).changed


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
