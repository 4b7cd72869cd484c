# SPDX-License-Identifier: GPL-3.0-or-later
"""An operator does one thing after another, chosen by a seed. After each, the host is what a simple model says."""

from __future__ import annotations

import os
import random

import pytest

from lab.clients import Client
from lab.deployment import SECRET, changed
from lab.processes import wait_for

UNIT = "/etc/systemd/system/sglang-api.service"
STEPS = int(os.environ.get("WALK_STEPS", "60"))
SEED = int(os.environ.get("WALK_SEED", "14"))


class Walk:
    def __init__(self, machine, api):
        self.machine, self.count = machine, 0
        self.service = changed(api, args={"label": "v0"})
        # These are the labels of the good revisions, of the unit file and of the process, if there is one.
        self.history, self.written, self.running = ["v0"], "v0", "v0"
        self.enabled, self.held_back = True, False
        machine.deploy(self.service)

    @property
    def is_edited(self):
        return self.written != self.history[-1]

    def fresh(self):
        self.count += 1
        return f"v{self.count}"

    def roll_out(self, service):
        """An edit is defended until the operator overwrites it."""
        if not self.is_edited:
            return self.machine.attempt(service)
        assert "would discard" in self.machine.attempt(service).error
        assert f"label {self.written} " in self.machine.host.shell("grep -rh label /var/lib/gpufleet/saved")
        return self.machine.attempt(service, sglang_force=True, sglang_only=["api"])

    def serve(self, label):
        self.history = [*self.history, label][-5:] if label != self.history[-1] else self.history
        self.written = self.running = label
        self.enabled, self.held_back = self.enabled or self.held_back, False

    def change(self):
        self.service = changed(self.service, args={"label": self.fresh()})
        assert (run := self.roll_out(self.service)).ok, run
        self.serve(self.service["args"]["label"])

    def new_key(self):
        self.service = changed(self.service, api_key=f"{SECRET}{self.fresh()}")
        assert (run := self.roll_out(self.service)).ok, run
        self.serve(self.history[-1])

    def bad_standby(self):
        assert not self.roll_out(changed(self.service, env={"LAB_FAULT": "die_before_gate", "N": self.fresh()})).ok

    def bad_answer(self):
        assert not self.roll_out(changed(self.service, env={"LAB_FAULT": "die_on_long_prompt", "N": self.fresh()})).ok
        self.running = self.running and self.written

    def converge(self):
        if self.running == self.history[-1]:
            assert not self.machine.deploy(self.service).changed or self.held_back
            self.enabled, self.held_back = self.enabled or self.held_back, False
        else:
            assert (run := self.roll_out(self.service)).ok, run
            self.serve(self.history[-1])

    def roll_back(self):
        run = self.machine.play("rollback", self.service)
        assert run.ok == (len(self.history) > 1 and not self.is_edited), run
        if run.ok:
            self.history.pop()
            self.service = changed(self.service, args={"label": self.history[-1]})
            self.serve(self.history[-1])

    def stop(self):
        self.machine.deploy(changed(self.service, state="stopped"))
        self.running, self.enabled, self.held_back = None, False, self.enabled or self.held_back

    def sed(self):
        label = self.fresh()
        self.machine.host.shell(f"sed -i 's/label {self.written} /label {label} /' {UNIT}; systemctl daemon-reload")
        self.written = label

    def sed_and_restart(self):
        self.sed()
        self.restart()

    def restart(self):
        self.machine.host.shell("systemctl restart sglang-api")
        self.running = self.written

    def toggle_boot(self):
        if not self.held_back:
            self.machine.host.shell(f"systemctl -q {'disable' if self.enabled else 'enable'} sglang-api")
            self.enabled = not self.enabled

    def crash(self):
        if self.running:
            pid = self.machine.pid(self.service)
            self.machine.host.shell(f"kill -KILL {pid}")
            wait_for(lambda: self.machine.pid(self.service) not in (0, pid), "systemd to restart it")
            self.running = self.written

    def power_cut(self):
        self.machine.host.kill()
        self.machine.host.boot()
        self.running = self.written if self.enabled else None

    def lose_state(self):
        if self.running == self.history[-1] and not self.held_back:
            self.machine.host.shell(": > /var/lib/gpufleet/sglang/api/state.json")
            self.machine.deploy(self.service)

    def check(self):
        machine = self.machine
        if self.running:
            machine.await_answer(self.service, 20)
            assert Client(machine.client(self.service).url).chat().status_code == 401
        machine.await_job()
        assert [server.partition("--label ")[2].split()[0] for server in machine.servers()] == [self.running] * bool(
            self.running
        )
        assert f"label {self.written} " in machine.host.shell(f"cat {UNIT}")
        assert machine.infra.run("systemctl is-enabled sglang-api").stdout.split() == [
            "enabled" if self.enabled else "disabled"
        ]
        assert machine.leftovers(self.service) == []


ACTIONS = [
    *(
        "change",
        "change",
        "change",
        "new_key",
        "bad_standby",
        "bad_answer",
        "converge",
        "converge",
        "roll_back",
        "stop",
    ),
    *("sed", "sed_and_restart", "restart", "toggle_boot", "crash", "power_cut", "lose_state"),
]


@pytest.mark.parametrize("system", ["debian12", "debian13"])
def test_the_host_follows_the_model(boot, api, system):
    walk = Walk(boot(system=system), api)
    for action in random.Random(f"{SEED} {system}").choices(ACTIONS, k=STEPS):
        print(action, vars(walk) | {"service": None, "machine": None})
        getattr(walk, action)()
        walk.check()
    assert walk.machine.exposed_secrets() == []
