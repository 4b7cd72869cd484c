# SPDX-License-Identifier: GPL-3.0-or-later
"""Inventories as people write them, through ansible-playbook. A form that means the same restarts nothing."""

from __future__ import annotations

import json

from lab.deployment import changed, finish, start
from lab.processes import run

TYPED_YAML = """\ufeffsglang_servers:
  hosts:
    HOST:
      sglang_force: off
      sglang_services:
        - name: api
          model: /lab/models/tiny-plain/
          version: v99.0.1
          runtime: {wheelhouse: /lab/stand-in/wheels, packages: []}
          host: 0.0.0.0
          port: PORT
          standby: "yes"
          api_key: KEY
          reasoning_parser: off
          tool_call_parser: no
          args: {--tp_size: "2", log_requests: on}
          env: {NCCL_P2P_DISABLE: "1"}
"""
BRACES = " {{ 6 * 7 }} {% if"


def play(tmp_path, name, text, *options, playbook="rollout"):
    """With Windows line ends."""
    (tmp_path / name).write_text(text, encoding="utf-8", newline="\r\n")
    return finish(start(playbook, {}, "--inventory", str(tmp_path / name), *options))


def vaulted(password_file, text):
    block = run("ansible-vault", "encrypt_string", "--vault-password-file", password_file, text)
    return "\n            ".join(map(str.strip, block.splitlines()))


def test_every_form_gives_the_clean_forms_result(machine, api, tmp_path):
    clean = changed(api, args={"tp-size": 2, "log-requests": True}, env={"NCCL_P2P_DISABLE": 1})
    machine.deploy(clean)
    host, as_json, password = machine.host.name, json.dumps([clean]), tmp_path / "password"
    password.write_text("open sesame")
    typed = TYPED_YAML.replace("HOST", host).replace("PORT", vaulted(password, "30000\n"))
    typed = typed.replace("KEY", vaulted(password, f"{api['api_key']}\r\n"))
    (tmp_path / "extra.json").write_text(json.dumps({"sglang_services": as_json}))
    bare = f"[sglang_servers]\n{host}"

    for form in [
        ("typed.yml", typed, "--vault-password-file", str(password)),
        ("line.ini", f'{bare} sglang_services="{[clean]!r}" sglang_force=no sglang_batch_size=1\n'),
        ("vars.ini", f"{bare}\n[sglang_servers:vars]\nsglang_services={as_json}\nsglang_runtime_prune=false\n"),
        ("bare.ini", bare, "-e", f"@{tmp_path / 'extra.json'}", "-e", "sglang_force=off sglang_only=api,"),
    ]:
        result = play(tmp_path, *form)
        assert result.ok and "api: unchanged, revision 1" in result.output, result
    assert "same  same" in play(tmp_path, *form, playbook="status").output


def test_a_slip_is_named(machine, api, tmp_path):
    group = f"[sglang_servers]\n{machine.host.name}\n[sglang_servers:vars]\n"
    misspelt = play(tmp_path, "misspelt.ini", f"{group}sglnag_services=[]\n").output
    assert "reads no variable sglnag_services. Did you mean sglang_services?" in " ".join(misspelt.split())
    assert "no service is listed" in misspelt
    assert "must be a list" in play(tmp_path, "mapping.ini", f"{group}sglang_services={json.dumps(api)}\n").error
    assert "not a list in JSON" in play(tmp_path, "cut.ini", f"{group}sglang_services=[{json.dumps(api)}\n").error
    assert machine.active_units() == []


def test_ipv6(machine, api):
    ask = "curl --silent --fail --globoff --output /dev/null --write-out '%{http_code}' http://[::1]:30000/health"
    assert "at http://[::1]:30000" in machine.deploy(changed(api, host="[::1]")).output
    assert not machine.deploy(changed(api, host="0:0::1")).changed
    assert '"handover": "standby"' in machine.deploy(changed(api, host="::")).output
    assert machine.host.shell(ask) == "200"


def test_braces_in_an_answer_or_a_log_stay_text(serving, api):
    remarking = changed(api, env={"LAB_REMARK": BRACES})
    assert f"Paris.{BRACES}" in serving.deploy(remarking).output
    wrong = serving.attempt(changed(remarking, expect={"prompts": [{"prompt": "{{", "contains": "Rome"}]}, port=30001))
    assert f"Paris.{BRACES}" in wrong.error
    dying = serving.attempt(changed(remarking, env={"LAB_FAULT": "die_loading"}))
    assert f"CUDA out of memory{BRACES}" in dying.error.rpartition("The rollout stopped")[2]


def test_the_error_is_found_behind_more_log_than_is_read(machine, api):
    talkative = changed(api, env={"LAB_CHATTER": 30_000}, unit={"Service": {"LogRateLimitBurst": 100_000}})
    result = machine.attempt(changed(talkative, env={"LAB_FAULT": "die_loading"}))
    assert "RuntimeError: lab fault: CUDA out of memory" in result.error
