# SPDX-License-Identifier: GPL-3.0-or-later
"""The unit as operators handle it, and what its clients see of a handover."""

from __future__ import annotations

import shlex

from lab.clients import Patient
from lab.deployment import changed

UNIT = "/etc/systemd/system/sglang-api.service"
EDITS = {
    "sed": f"sed -i s/0th/sed/ {UNIT}",
    "editor": f"sed s/sed/editor/ {UNIT} > {UNIT}.swp; mv {UNIT}.swp {UNIT}",
    "copy": f"sed s/editor/copy/ {UNIT} > /root/unit; cp /root/unit {UNIT}",
}


def test_an_edit_runs_alone_and_is_shown_saved_and_defended(serving, api):
    service = changed(api, args={"label": "0th"})
    serving.deploy(service)
    for label, edit in EDITS.items():
        serving.host.shell(f"{edit}; systemctl daemon-reload; systemctl restart sglang-api")
        (server,) = serving.servers()
        assert f"--label {label}" in server
    serving.await_answer(api)
    pid = serving.pid(api)
    assert "--label: 0th -> copy" in serving.attempt(service).error
    assert "--label copy" in serving.host.shell("grep -rh label /var/lib/gpufleet/saved")
    assert serving.pid(api) == pid


def test_clients_wait_and_none_is_answered_by_a_revision_that_fails(serving, api):
    bad = changed(api, env={"LAB_REMARK": " UNVERIFIED"}, expect={"prompts": [{"prompt": "?", "contains": "Rome"}]})
    ask = f"curl -s 127.0.0.1:30000/generate -H @/run/key -d '{Patient.BODY}' || echo refused"
    serving.host.shell(f"install -m 600 <(echo Authorization: Bearer {api['api_key']}) /run/key")
    serving.host.shell(f"systemd-run -q -u local -p StandardOutput=file:/run/seen sh -c {_loop(ask)}")
    with Patient(serving.client(api)) as clients:
        assert "prompt_1 failed" in serving.attempt(bad).error
        serving.deploy(changed(api, args={"label": "good"}))
    local = serving.host.shell("systemctl stop local; cat /run/seen")
    assert clients.failures == []
    assert [text for text in (local, *clients.answers) if "UNVERIFIED" in text or "refused" in text] == []
    assert "Paris" in local


def _loop(command):
    return shlex.quote(f"while sleep 0.05; do {command}; done")
