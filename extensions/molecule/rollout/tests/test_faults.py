# SPDX-License-Identifier: GPL-3.0-or-later
"""New servers that die."""

from __future__ import annotations

import pytest


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("die_loading", ["start", "CUDA out of memory", "mem-fraction-static"]),
        ("die_on_long_prompt", ["verify", "shared memory", "attention-backend"]),
    ],
)
def test_death_is_noticed_at_once_and_explained(server, machine, fault, words):
    run = server.attempt(env={"LAB_FAULT": fault})
    assert not run.ok
    assert [word for word in words if word not in run.error] == [], run
    server.assert_last_good_serves()

    assert {"long_prompt", "same_process"} <= machine.passed_checks(run, "restore")
    # The rollout may see the scheduler die before the main process has followed it.
    exits = machine.systemd_log(server.service, machine.events(run, "start")[0]["time"], "Main process exited")
    assert machine.events(run, "restore")[0]["time"] - exits[0] < 3
