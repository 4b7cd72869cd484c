# SPDX-License-Identifier: GPL-3.0-or-later
"""What is closed by default, and values as people type them."""

from __future__ import annotations

import subprocess

import pytest

from lab.clients import Client
from lab.deployment import SECRET, changed
from lab.fleet import column
from lab.layout import CHECKOUT
from lab.playbooks import LAB_INVENTORY

KEYS = "/var/lib/gpufleet/sglang/api/a.keys.yaml"
TYPED = """\
sglang_servers:
  hosts:
    {host}:
      release: 3.10
      sglang_services:
        - name: api
          model: /lab/models/tiny-plain
          version: 99.0.1
          runtime: {{wheelhouse: /lab/stand-in/wheels, packages: []}}
          env: {{A: 1.10, B: 0755, C: 12:30, D: 1, E: "{{{{ release }}}}"}}
          args:
            label: 0755
            tags: [1.10, 0.10]
"""


@pytest.mark.parametrize("user", [None, "games"])
def test_the_services_user_reads_its_keys_and_cannot_change_them(machine, api, user):
    machine.deploy(changed(api, user=user))
    inside = f"nsenter -t {machine.pid(api)} setpriv --reuid={user or 'sglang-api'} --regid=sglang-api --clear-groups"
    assert machine.infra.run(f"{inside} cat {KEYS}").succeeded
    assert machine.infra.run(f"{inside} sh -c 'chmod 600 {KEYS} || echo > {KEYS} || rm -f {KEYS}'").failed
    assert machine.infra.run(f"setpriv --reuid=nobody --regid=games --clear-groups cat {KEYS}").failed
    machine.deploy(changed(api, state="absent"))
    assert not machine.infra.group("sglang-api").exists


@pytest.mark.parametrize("text", ["{}", ""])
def test_a_file_of_keys_that_was_emptied_is_noticed_and_repaired(serving, api, text):
    serving.host.shell(f"printf '{text}' > {KEYS}; systemctl restart sglang-api")
    assert column(serving.play("status", api), "inventory") == ["DIFFERS"]
    assert not serving.play("verify", api).ok
    assert "keys was altered" in serving.deploy(api).output
    assert Client(serving.client(api).url).chat().status_code == 401


def test_a_key_that_has_become_empty_is_refused(machine, api):
    local = changed(api, host="127.0.0.1")
    machine.deploy(local)
    pid = machine.pid(api)
    assert "api_key is empty" in machine.attempt(changed(local, api_key="")).error
    assert "the inventory gives none" in machine.attempt(changed(local, api_key=None)).error
    assert machine.pid(api) == pid


def test_numbers_arrive_as_they_were_typed(machine, api, tmp_path):
    (tmp_path / "group_vars").symlink_to(LAB_INVENTORY / "group_vars")
    (tmp_path / "hosts.yml").write_text(TYPED.format(host=machine.host.name))
    command = ["ansible-playbook", "-i", tmp_path / "hosts.yml", "gpufleet.inference.rollout"]
    subprocess.run(command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, check=True)
    assert [machine.environment(api)[name] for name in "ABCDE"] == ["1.10", "0755", "12:30", "1", "3.10"]
    assert "--label 0755 --tags 1.10 0.10" in " ".join(machine.argv(api))


def test_a_low_port_works_and_an_unreadable_file_is_refused_beforehand(serving, api):
    secure = changed(api, port=443, user="")
    serving.deploy(secure)
    assert serving.client(secure).generates()
    assert not serving.deploy(changed(secure, user=None)).changed

    pid = serving.pid(api)
    serving.host.shell("groupadd certs; install -m 640 -g certs /dev/null /etc/server.key")
    with_file = changed(secure, args={"ssl-keyfile": "/etc/server.key"})
    assert "may not read /etc/server.key" in serving.attempt(with_file).error
    assert serving.pid(api) == pid
    serving.deploy(changed(with_file, unit={"Service": {"SupplementaryGroups": "certs"}}))


def test_an_account_of_that_name_is_not_used_unasked(machine, api):
    machine.host.shell("useradd --groups disk sglang-api")
    assert "exists and is not ours" in machine.attempt(api).error
    machine.deploy(changed(api, user="sglang-api"))
    machine.deploy(changed(api, state="absent"))
    assert machine.infra.user("sglang-api").exists


def test_a_runtime_has_no_file_that_everyone_may_write(boot, api):
    machine = boot(own_runtimes=True)
    machine.deploy(changed(api, api_key=f"{SECRET}any"))
    assert machine.host.shell("find /opt/gpufleet -type f -perm -o+w") == ""
