# SPDX-License-Identifier: GPL-3.0-or-later
"""Changing and restoring hand-written units, on the stand-in engine."""

from __future__ import annotations

import pytest

from lab.adoption import PKILL_LOG, PYTHON
from lab.deployment import changed

KEY = "lab-secret-of-the-operator"
LAUNCH = f"{PYTHON} -m sglang.launch_server --model /lab/models/tiny-plain --host 0.0.0.0 --tp 1"
OPEN = {"name": "any"}
SCRIPT = f"#!/bin/bash\nexport FROM_SCRIPT=yes LAB_THROTTLE=/run/slow\nnice -n 3 {LAUNCH}\necho done\n"


def files(takeover):
    return takeover.host.shell("cd /etc/systemd/system; find . -name '*llm*' -ls | cut -c 18-28,67-; grep -r . llm*")


@pytest.mark.parametrize(("unit", "file"), [("llm.service", None), ("llm@big.service", "llm@.service")])
def test_the_first_change_keeps_the_name_and_rollback_returns_the_files(takeover, unit, file):
    takeover.put(f"/etc/systemd/system/{unit}.d/limits.conf", '[Service]\nLimitNOFILE=4000\nEnvironment="A={{ b }}"\n')
    # Keeps the name loaded in systemd even while it leads nowhere.
    takeover.put("/etc/systemd/system/ssh.service.d/order.conf", f"[Unit]\nAfter={unit}\n")
    pid = takeover.run_unit(unit, f"[Service]\nExecStart=/usr/bin/env B=c /usr/bin/nice -n 2 {LAUNCH}", OPEN, file)
    command, written = takeover.command(unit), takeover.host.shell(f"systemctl cat {unit}")
    (entry,) = takeover.adopt()[1].values()
    assert entry["launcher"] == ["/usr/bin/nice", "-n", "2"]

    respelt = {**entry, "args": {"tensor_parallel_size": "1"}}
    assert not takeover.deploy(entry).changed
    takeover.deploy(respelt)
    assert takeover.main_pid(unit) == pid

    new = changed(entry, args={"max-running-requests": 7})
    takeover.deploy(new)
    assert not takeover.deploy(new).changed
    takeover.host.kill()
    takeover.host.boot()
    takeover.await_answer(new)
    assert "--max-running-requests" in takeover.command(unit)
    assert len(takeover.active_units()) == 1
    process = takeover.host.root / f"proc/{takeover.main_pid(unit)}"
    assert {"A={{ b }}", "B=c"} <= set((process / "environ").read_text().split("\0"))
    assert takeover.host.shell(f"systemctl show --value -p LimitNOFILE {unit}").strip() == "4000"
    assert takeover.host.shell(f"ps -o ni= -p {takeover.main_pid(unit)}").strip() == "2"

    assert takeover.play("rollback", new).ok
    assert takeover.host.shell(f"systemctl cat {unit}") == written
    assert takeover.command(unit) == command
    assert takeover.active_units() == [unit]
    assert "rolled back" in takeover.attempt(new).error
    assert not takeover.deploy(entry).changed


def test_a_failed_first_change_restores_the_unit_without_its_pkill(takeover):
    text = (
        f"[Service]\nExecStartPre=-/usr/bin/pkill -f sglang\nExecStartPre=/bin/touch /run/prepared\nExecStart={LAUNCH}"
    )
    takeover.run_unit("llm.service", text + "\nExecStopPost=-/usr/bin/pkill -f sglang", OPEN)
    before = files(takeover)
    (entry,) = takeover.adopt()[1].values()
    takeover.host.shell(f"rm {PKILL_LOG}")
    run = takeover.attempt(changed(entry, env={"LAB_FAULT": "die_loading"}))
    assert "revision 1 is restored and verified" in run.error
    assert takeover.client(entry).generates()
    assert files(takeover) == before
    assert not takeover.infra.file(PKILL_LOG).exists

    takeover.attempt(changed(entry, env={"LAB_FAULT": "die_loading", "AGAIN": 1}, allow_kill_by_name=True))
    assert takeover.infra.file(PKILL_LOG).exists


def test_a_server_behind_a_script_is_drained_gently(takeover):
    takeover.put("/srv/start.sh", SCRIPT, "755")
    takeover.run_unit("llm.service", "[Service]\nExecStart=/srv/start.sh\nKillMode=process\nTimeoutStopSec=1", OPEN)
    (entry,) = takeover.adopt()[1].values()
    assert (entry["env"]["FROM_SCRIPT"], entry["unit"]["Service"]["Nice"]) == ("yes", "3")
    takeover.host.shell("touch /run/slow")
    stream = takeover.client(entry).stream(60)
    next(stream)
    takeover.deploy(changed(entry, args={"max-running-requests": 7}, env={"LAB_THROTTLE": "/run/never"}))
    assert list(stream)[-1]["usage"]["completion_tokens"] == 60
    assert "--max-running-requests" in takeover.command("llm.service")


def test_a_rollback_does_not_bring_back_the_key_in_the_unit(takeover):
    keyed = {**OPEN, "api_key": KEY}
    takeover.run_unit("llm.service", f"[Service]\nExecStart={LAUNCH} --api-key {KEY}", keyed)
    (entry,) = takeover.adopt()[1].values()
    rotated = changed(entry, api_key=f"{KEY}-2")
    takeover.deploy(rotated)
    assert takeover.play("rollback", rotated).ok
    assert takeover.client(rotated).generates()
    assert not takeover.client(keyed).generates()
    assert takeover.exposed_secrets() == []


def test_what_has_a_life_of_its_own_is_left_alone(takeover):
    takeover.put("/srv/supervisor.py", f"import subprocess\nsubprocess.run({LAUNCH.split()})\n")
    takeover.run_unit("supervisor.service", "[Service]\nExecStart=/usr/bin/python3 /srv/supervisor.py", OPEN)
    run, entries = takeover.adopt()
    assert entries == {}
    assert "supervisor.service: declined and left alone, because it runs more than SGLang" in run.output
    assert "tiny-plain" in takeover.play("status").output


def test_a_rollback_to_a_unit_that_no_longer_starts_leaves_ours_serving(takeover):
    takeover.run_unit("llm.service", f"[Service]\nEnvironment=LAB_BROKEN=/run/broken\nExecStart={LAUNCH}", OPEN)
    (entry,) = takeover.adopt()[1].values()
    new = changed(entry, env={"LAB_BROKEN": "/run/never"})
    takeover.deploy(new)
    takeover.host.shell("touch /run/broken")
    assert "revision 2 is restored and verified" in takeover.play("rollback", new).error
    assert takeover.main_pid("llm.service") == takeover.pid(entry) != 0
    assert not takeover.deploy(new).changed
