# SPDX-License-Identifier: GPL-3.0-or-later
"""Edits by hand to our own units, and upgrades, on the stand-in engine."""

from __future__ import annotations

import pytest

from lab.adoption import PYTHON
from lab.deployment import changed

API = {
    "name": "api",
    "model": "/lab/models/tiny-plain",
    "python": PYTHON,
    "host": "0.0.0.0",
    "api_key": "lab-secret-of-api",
    "reasoning_parser": "none",
    "tool_call_parser": "none",
    "args": {"max_running_requests": 4},
}
SED = "sed -i 's/requests 4/requests 8 --log-requests/' /etc/systemd/system/sglang-api.service"
DROP_IN = "[Service]\nNice=4\nEnvironment=NCCL_DEBUG=INFO HF_TOKEN=lab-secret-token\n"
EDITS = ["--max-running-requests: 4 -> 8", "--log-requests: (not set) -> true", "env.NCCL_DEBUG: (not set) -> INFO"]


@pytest.fixture
def edited(takeover):
    takeover.deploy(API)
    # Where `systemctl edit` puts it.
    takeover.put(f"/etc/systemd/system/{takeover.unit(API, 'Id')}.d/override.conf", DROP_IN)
    takeover.host.shell(f"{SED}; systemctl daemon-reload; systemctl restart sglang-api")
    takeover.await_answer(API)
    return takeover


def saved(machine):
    return machine.host.shell("grep -rh . /var/lib/gpufleet/saved")


def test_an_edit_is_shown_and_can_be_kept(edited):
    pid = edited.pid(API)
    refused = edited.attempt(API)
    for text in (edited.play("status", API).output, edited.attempt(API, check=True).error, refused.error):
        assert all(edit in text for edit in [*EDITS, "unit.Nice: (not set) -> 4"])
    assert ".env" not in refused.error
    assert edited.pid(API) == pid

    kept = edited.adopt()[1]["api"]
    assert kept["args"] == {"max-running-requests": 8, "log-requests": True}
    edited.deploy(kept)
    assert edited.environment(API)["HF_TOKEN"] == "lab-secret-token"
    assert (edited.unit(API, "Nice"), edited.unit(API, "DropInPaths").count("override.conf")) == ("4", 0)
    assert "requests 8" in saved(edited) and "Nice=4" in saved(edited)
    assert not edited.deploy(kept).changed


def test_an_edit_can_be_overwritten_and_does_not_return(edited):
    pid = edited.pid(API)
    assert "-e sglang_only=api" in edited.attempt(API, sglang_force=True).error
    assert edited.pid(API) == pid

    edited.deploy(API, sglang_force=True, sglang_only=["api"])
    assert "--log-requests" not in edited.argv(API)
    assert "requests 8" in saved(edited) and "Nice=4" in saved(edited)
    edited.deploy(changed(API, args={"label": "in the other unit again"}))
    assert "NCCL_DEBUG" not in edited.environment(API)


def test_an_edit_that_systemd_has_not_read_is_shown_without_its_secret(takeover):
    takeover.deploy(API)
    takeover.host.shell(SED.replace("--log-requests", "--admin-api-key lab-secret-admin"))
    run = takeover.deploy(API)
    assert not run.changed
    assert "--max-running-requests 8 --admin-api-key" in " ".join(run.output.split())
    assert "daemon-reload" in takeover.attempt(changed(API, args={"label": "new"})).error


def test_a_hook_added_by_hand_is_kept_without_our_own(takeover):
    takeover.deploy(API)
    hooks = "[Service]\nExecStartPre=/bin/true before\nExecStopPost=/bin/true after\n"
    takeover.put(f"/etc/systemd/system/{takeover.unit(API, 'Id')}.d/override.conf", hooks)
    takeover.host.shell("systemctl daemon-reload")
    kept = takeover.adopt()[1]["api"]["unit"]
    assert kept == {"Service": {"ExecStartPre": "/bin/true before", "ExecStopPost": "/bin/true after"}}
