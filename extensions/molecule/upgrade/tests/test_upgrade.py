# SPDX-License-Identifier: GPL-3.0-or-later
"""A host that release 0.1.0 has set up, in the hands of today's collection."""

from __future__ import annotations

import pytest

from lab import release
from lab.adoption import Takeover
from lab.clients import Client
from lab.deployment import changed
from lab.fleet import Fleet, column

UNIT = "sglang-api.service"


@pytest.fixture(params=["release", "recording"])
def inherited(request, boot, api, tmp_path):
    machine = Takeover(boot().host, tmp_path).with_stand_in()
    if request.param == "recording":
        # Lab hosts share their software, so this builds what the recorded units run.
        builder = Fleet([boot()])
        builder.want(api)
        builder.deploy()
        return release.replay(machine)
    if not release.extract(tmp_path / "collections"):
        pytest.skip("this checkout lacks the release's commit")
    return release.deploy(machine, api, tmp_path / "collections")


def test_nothing_restarts_and_status_rollback_and_change_work(inherited):
    fleet, (machine,), (api, adopted) = inherited, inherited.machines, inherited.services[0]
    through_gateway = Client(fleet.url, api["api_key"])

    def processes():
        return machine.pid(api), machine.main_pid(release.HAND_WRITTEN), fleet.gateway_pid()

    before = processes()
    run = fleet.deploy()
    assert column(run, "action") == ["update"] * 2
    assert "by hand" not in run.output
    assert not fleet.deploy().changed
    assert machine.host.shell("find /etc/systemd/system -maxdepth 1 -name 'sglang-*' -printf '%f %y'") == f"{UNIT} f"
    assert machine.pid(adopted) == before[1]
    status = fleet.play("status")
    assert (column(status, "state"), column(status, "rev")) == (["running"] * 2, ["2"] * 2)
    assert column(status, "unit") == column(status, "inventory") == ["same"] * 2
    assert fleet.play("verify").ok
    assert processes() == before

    assert column(fleet.play("rollback", sglang_only="api"), "revision") == ["1"]
    assert "--label" not in machine.argv(api)
    assert through_gateway.chat(model=api["model"]).ok

    assert fleet.play("rollback", sglang_only=adopted["name"]).ok
    assert machine.host.shell(f"cat /etc/systemd/system/{release.HAND_WRITTEN}").startswith(release.UNIT)
    assert "--label" not in machine.command(release.HAND_WRITTEN)

    fleet.want(*(changed(service, args={"label": "today"}) for service in (api, adopted)))
    assert column(fleet.deploy(), "revision") == ["3", "3"]
    assert all(through_gateway.chat(model=service["model"]).ok for service in (api, adopted))
    assert fleet.gateway_pid() == before[2]


@pytest.mark.parametrize("inherited", ["recording"], indirect=True)
def test_a_twin_that_sed_has_started_is_an_edit_and_the_live_server_survives(inherited):
    fleet, (machine,), (api, _adopted) = inherited, inherited.machines, inherited.services[0]
    pid = machine.pid(api)
    machine.host.shell(f"sed -i s/second/mine/ /etc/systemd/system/{UNIT}; systemctl daemon-reload")
    machine.host.shell(f"systemctl restart {UNIT}")
    assert "--label: second -> mine" in fleet.deploy().output
    assert (machine.pid(api), len(machine.servers())) == (pid, 2)

    machine.host.shell(f"systemctl restart {UNIT}")
    assert "mine" in machine.argv(api)
    assert len(machine.servers()) == 2
    assert "would discard" in fleet.play().error
