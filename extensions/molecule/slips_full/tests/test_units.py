# SPDX-License-Identifier: GPL-3.0-or-later
"""Units as operators write and handle them, on the stand-in engine."""

from __future__ import annotations

import pytest

from lab.adoption import PYTHON, Takeover
from lab.deployment import changed
from lab.fleet import column

UNIT = "/etc/systemd/system/sglang-api.service"
START = f"ExecStart={PYTHON} -m sglang.launch_server --model-path /lab/models/tiny-plain"
PLAIN = {"name": "any", "port": 30000}
AWAIT_HEALTH = "ExecStartPost=/bin/sh -c 'until curl -sf 127.0.0.1:30000/health; do sleep 0.2; done'"


@pytest.fixture
def takeover(machine, tmp_path):
    return Takeover(machine.host, tmp_path).with_stand_in()


def adopted(takeover, lines=""):
    takeover.run_unit("llm.service", f"[Service]\n{START} --host 0.0.0.0\n{lines}", PLAIN)
    run, entries = takeover.adopt()
    return run, entries["llm"]


@pytest.mark.parametrize("system", ["debian12", "debian13"])
def test_twenty_edits_by_sed_get_no_server_killed(boot, api, system):
    machine, service = boot(system=system), changed(api, args={"max-running-requests": 4})
    began = machine.deploy(service).began
    for _round in range(20):
        machine.host.shell(f"sed -i 's/requests 4/requests 8/' {UNIT}")
        machine.host.shell("systemctl daemon-reload; systemctl restart sglang-api")
        (server,) = machine.servers()
        assert "requests 8" in server
        machine.await_answer(api)
        pid = machine.pid(api)
        assert "4 -> 8" in machine.attempt(service).error
        assert machine.pid(api) == pid

        machine.deploy(service, sglang_force=True, sglang_only=["api"])
        pid = machine.pid(api)
        machine.host.shell("systemctl daemon-reload")
        assert (machine.pid(api), len(machine.servers())) == (pid, 1)
    log = machine.host.shell(f"journalctl --sync; journalctl --since=@{began:.0f} _PID=1")
    assert "left-over" not in log and "Killing process" not in log


def test_an_edit_outlasts_a_boot_and_absent_still_ends_its_server(serving, api):
    serving.host.shell(f"sed -i s/30000/30001/ {UNIT}")
    serving.host.kill()
    serving.host.boot()
    serving.await_answer(changed(api, port=30001))
    serving.deploy(changed(api, state="absent"))
    assert serving.servers() == []
    assert "--port 30001" in serving.host.shell("grep -rh port /var/lib/gpufleet/saved")


def test_an_edit_during_a_rollout_is_saved(serving, api):
    with serving.mid_swap(api) as (run, _held):
        serving.host.shell(f"sed -i 's/RestartSec=5/RestartSec=77/' {UNIT}")
    assert run.wait().ok
    assert "RestartSec=77" in serving.host.shell("grep -rh RestartSec /var/lib/gpufleet/saved")


def test_a_hook_that_waits_for_health_hides_no_crash(takeover):
    _run, llm = adopted(takeover, f"{AWAIT_HEALTH}\nTimeoutStartSec=infinity")
    takeover.deploy(changed(llm, args={"label": "good"}))
    run = takeover.attempt(changed(llm, env={"LAB_FAULT": "die_loading"}))
    assert "out of memory" in run.error and "restored and verified" in run.error
    assert takeover.events(run, "restore")[0]["time"] - takeover.events(run, "start")[0]["time"] < 10


def test_a_hook_never_runs_beside_the_live_server_and_is_named_when_it_fails(takeover):
    takeover.put("/srv/before.sh", "! grep -q ':7530 00000000:0000 0A' /proc/net/tcp && [ -z \"$BREAK\" ]\n")
    _run, llm = adopted(takeover, "ExecStartPre=/bin/sh /srv/before.sh")
    takeover.deploy(changed(llm, args={"label": "first"}))
    assert "its ExecStartPre would act beside" in takeover.deploy(changed(llm, args={"label": "second"})).output
    assert "hook ExecStartPre (/bin/sh) exited with status 1" in takeover.attempt(changed(llm, env={"BREAK": 1})).error


def test_units_that_depend_on_it_run_again_after_every_kind_of_change(takeover):
    _run, llm = adopted(takeover)
    units = {"client": "Requires=llm.service", "bound": "BindsTo=llm.service", "further": "Requires=client.service"}
    for name, line in {**units, "idle": "Requires=llm.service"}.items():
        takeover.put(f"/etc/systemd/system/{name}.service", f"[Unit]\n{line}\n[Service]\nExecStart=/bin/sleep 1d\n")
    takeover.host.shell(f"systemctl daemon-reload; systemctl start {' '.join(units)}")
    for playbook, service, succeeds in [
        ("rollout", changed(llm, args={"label": "first"}), True),
        ("rollout", changed(llm, args={"label": "second"}), True),
        ("rollout", changed(llm, env={"LAB_FAULT": "die_loading"}), False),
        ("rollback", llm, True),
        ("rollback", llm, True),
    ]:
        assert takeover.play(playbook, service).ok == succeeds
        states = takeover.infra.run(f"sleep 0.5; systemctl is-active {' '.join(units)} idle").stdout.split()
        assert states == ["active"] * 3 + ["inactive"], (playbook, service.get("args"))


def test_a_disabled_unit_stays_disabled_and_one_that_we_stopped_boots_again(takeover):
    def enabled():
        return takeover.infra.run("systemctl is-enabled llm").stdout.strip()

    adopted(takeover)
    takeover.host.shell("systemctl -q disable llm")
    run, entries = takeover.adopt()
    assert "HAZARD: It is not enabled" in run.output
    llm = changed(entries["llm"], args={"label": "first"})
    for service in (llm, changed(llm, state="stopped"), llm):
        takeover.deploy(service)
        assert enabled() == "disabled"
    assert "will not start at boot" in takeover.play("status", llm).output

    takeover.host.shell("systemctl -q enable llm")
    takeover.deploy(changed(llm, state="stopped"))
    assert enabled() == "disabled"
    takeover.deploy(llm)
    assert enabled() == "enabled"


def test_an_untouched_environment_file_is_no_edit_and_the_log_has_the_documented_name(takeover):
    takeover.put("/etc/llm.env", "HF_HUB_OFFLINE=1\n")
    run, llm = adopted(takeover, "EnvironmentFile=/etc/llm.env\nSyslogIdentifier=engine")
    assert "was edited" not in run.output
    assert column(takeover.play("status", llm), "unit") == ["same"]
    takeover.deploy(changed(llm, args={"label": "first"}))
    assert "fired up" in takeover.host.shell("journalctl --sync; journalctl -t sglang-llm")


def test_a_dynamic_user_and_a_user_unit_are_declined_by_name(takeover):
    takeover.run_unit(
        "dynamic.service",
        f"[Service]\nDynamicUser=yes\n{START} --host 0.0.0.0 --port 30001",
        {"name": "d", "port": 30001},
    )
    takeover.put("/home/op/.config/systemd/user/mine.service", f"[Service]\n{START} --host 0.0.0.0 --port 30002\n")
    takeover.put("/etc/systemd/system/user@.service.d/r.conf", "[Service]\nEnvironment=XDG_RUNTIME_DIR=/run/user/%i\n")
    takeover.host.shell("cd /home/op/.config/systemd/user; mkdir default.target.wants; ln -sr mine.service *.wants")
    takeover.host.shell("useradd -M op; chown -R op ~op; systemctl daemon-reload; systemctl start user@$(id -u op)")
    takeover.await_answer({"name": "mine", "port": 30002})
    run, _llm = adopted(takeover)
    status = takeover.play("status")
    assert status.ok
    assert [
        text
        for text in (run.output, status.output)
        if "DynamicUser" not in text or "user unit mine.service" not in text
    ] == []


def test_a_preview_of_adopt_does_not_claim_to_have_written(takeover, tmp_path):
    takeover.run_unit("llm.service", f"[Service]\n{START} --host 0.0.0.0", PLAIN)
    assert "the inventory would be in" in takeover.play("adopt", check=True, sglang_adopt_dest=str(tmp_path)).output


def test_a_copy_of_an_earlier_unit_starts_with_todays_key(serving, api):
    serving.host.shell(f"cp {UNIT} /root/backup")
    newer = changed(api, args={"label": "newer"}, api_key=f"{api['api_key']}-2")
    serving.deploy(newer)
    serving.host.shell(f"cp /root/backup {UNIT}; systemctl daemon-reload; systemctl restart sglang-api")
    serving.await_answer(newer, 20)
    assert "--label: newer -> (not set)" in serving.attempt(newer).error
    bad = changed(newer, env={"LAB_FAULT": "die_loading"})
    assert "restored and verified" in serving.attempt(bad, sglang_force=True, sglang_only=["api"]).error


def test_a_unit_that_wants_the_service_does_not_start_the_old_server_in_mid_swap(serving, api):
    with serving.mid_swap(api) as (run, _held):
        serving.host.shell("systemd-run -q -p Wants=sglang-api.service sleep 60; sleep 1")
        assert len(serving.servers()) == 1
    assert run.wait().ok
