# SPDX-License-Identifier: GPL-3.0-or-later
"""The stand-in engine is held to real SGLang: both must do all that a rollout relies on."""

from __future__ import annotations

import json
import shlex

import pytest
import requests
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang import command, diagnosis, flags
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang.gate import Gate

from lab.clients import Client
from lab.deployment import changed
from lab.processes import wait_for

KEY = "lab-secret-of-the-contract"
PORT, GATE_PORT, TOKENS = 31000, 31001, 300
STAND_INS_OWN = {"label", "tags"}


def status(client, path):
    try:
        return client.request(path, timeout=30).status_code
    except requests.ConnectionError:
        return None


@pytest.fixture(scope="module")
def revisions(converged, api):
    """The latest revision of each engine, deployed side by side. Each has the command that starts it."""
    machine, found = converged.machine, {}
    machine.deploy(changed(api, port=30001))
    machine.deploy(changed(api, port=30001, state="stopped"))
    for engine, name in (("real", converged.service["name"]), ("stand-in", api["name"])):
        files = (machine.host.root / "var/lib/gpufleet/sglang" / name).glob("revisions/*")
        found[engine] = json.loads(max(files, key=lambda path: int(path.stem)).read_text())
    yield found
    machine.deploy({"name": api["name"], "state": "absent"})


def test_the_stand_ins_flags_have_the_real_names_and_shapes(revisions):
    real, stand_in = revisions["real"]["grammar"], revisions["stand-in"]["grammar"]
    for name in stand_in.keys() - STAND_INS_OWN:
        assert (name, stand_in[name].get("name"), stand_in[name].get("takes")) == (
            name,
            real[name].get("name"),
            real[name].get("takes"),
        )
        assert set(stand_in[name].get("choices", ())) <= set(real[name].get("choices", ()))


def test_no_real_flag_is_mistaken_for_a_well_known_one(revisions):
    real = revisions["real"]["grammar"]
    assert flags.WELL_KNOWN.keys() <= real.keys()
    assert [name for name in real if flags.full_name(flags.known_name(name), real) != flags.full_name(name, real)] == []


@pytest.mark.parametrize("engine", ["stand-in", "real"])
def test_it_waits_at_its_gate_serves_and_drains(machine, revisions, engine):
    revision, unit, slow = revisions[engine], f"contract-{engine}", f"/run/slow-{engine}"
    api, gate = (f"http://{machine.host.address}:{port}" for port in (PORT, GATE_PORT))
    keyed, keyless = Client(api, KEY), Client(api)
    argv = [
        *revision["command"],
        "--port",
        str(PORT),
        "--config",
        "/run/keys.yaml",
        f"--{command.GATE}",
        str(GATE_PORT),
    ]
    env = revision["base_env"] | revision["env"] | {"LAB_THROTTLE": slow, "HOME": "/root"}
    env = {name: value for name, value in env.items() if "CACHE" not in name and not name.endswith("_DIR")}
    options = [*(f"--setenv={name}={value}" for name, value in env.items()), "--remain-after-exit", f"--unit={unit}"]
    options.append(f"--property=SuccessExitStatus={command.GOOD_EXITS}")
    machine.host.shell(f"echo {shlex.quote(command.keys_text({command.API_KEY: [KEY]}))} >/run/keys.yaml")
    machine.host.shell(shlex.join(["systemd-run", *options, *argv]))

    def log():
        return machine.host.shell(f"journalctl --sync; journalctl -q -o cat -u {unit}").splitlines()

    def shown(name):
        return machine.host.shell(f"systemctl show --value -p {name} {unit}").strip()

    try:
        wait_for(lambda: status(Client(gate), "/health") == 200, "the gate", 300)
        observer = Gate("127.0.0.1")
        wait_for(lambda: [observer.observe(1, line) for line in log()] and observer.polled_at, "the gate's log line")
        assert status(keyed, "/ready") is None
        assert "loading weights" not in map(diagnosis.stage_of, log())

        assert Client(gate).request("/gate/activate", {"any": 1}).ok
        wait_for(lambda: status(keyed, "/ready") == 200 and "ready" in map(diagnosis.stage_of, log()), "readiness", 300)
        stages = list(dict.fromkeys(filter(None, map(diagnosis.stage_of, log()))))
        milestones = ["connecting the ranks", "loading weights", "starting the HTTP server", "warming up", "ready"]
        assert [stage for stage in stages if stage in milestones] == milestones
        assert KEY not in "".join(log())

        assert (status(keyless, "/health"), status(keyless, "/v1/models")) == (200, 401)
        assert keyed.request("/v1/models").json()["data"][0]["max_model_len"] > 0
        assert keyed.request("/model_info").json()["is_generation"] is True
        assert keyed.request("/server_info").json()["max_total_num_tokens"] > 0
        assert KEY not in keyed.request("/server_info").text
        assert keyed.request("/v1/loads?include=core").json()["loads"][0].keys() >= {
            "num_running_reqs",
            "num_waiting_reqs",
        }
        assert keyed.generates()

        machine.host.shell(f"touch {slow}")
        stream = keyed.stream(TOKENS)
        next(stream)
        machine.host.shell(f"kill -INT {shown('MainPID')}")
        wait_for(lambda: status(keyless, "/v1/models") is None, "the port to close")
        assert shown("SubState") == "running"
        machine.host.shell(f"rm {slow}")
        assert list(stream)[-1]["usage"]["completion_tokens"] == TOKENS
        wait_for(lambda: shown("MainPID") == "0", "the exit", 120)
        assert shown("Result") == "success"
    finally:
        machine.infra.run(f"systemctl kill --signal=KILL {unit}; systemctl stop {unit}; systemctl reset-failed {unit}")
