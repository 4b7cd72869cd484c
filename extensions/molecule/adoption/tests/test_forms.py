# SPDX-License-Identifier: GPL-3.0-or-later
"""The units in ../units, started with a stand-in launcher that only sleeps."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

import pytest

from lab.adoption import PKILL_LOG, Takeover
from lab.hosts import Host
from lab.processes import wait_for

UNITS = Path(__file__).parents[1] / "units"
EXPECTED = {each["unit"]: each for each in (json.loads(path.read_text()) for path in UNITS.glob("*.expected.json"))}
SCRIPTED = {"sglang-bash.service", "sglang-conda.service", "sglang-script.service"}
DOCKER = "sglang-docker.service"
OPTIONS = {"model": "model-path", "host": "host", "port": "port", "api_key": "api-key"}
PARSERS = {"reasoning_parser": "reasoning-parser", "tool_call_parser": "tool-call-parser"}
SPELLINGS = {"model": "model-path", "tp": "tp-size"}
LAUNCHER = """
for prefix in /opt/llm/venv /opt/llm/venv-next /opt/conda/envs/serve /root/ml-env; do
  mkdir -p $prefix/bin; ln -s /usr/bin/python3 $prefix/bin/python; ln -s /usr/bin/python3 $prefix/bin/python3
  echo "export PATH=$prefix/bin:\\$PATH" > $prefix/bin/activate
done
mkdir -p /usr/lib/python3/dist-packages/sglang /opt/llm/src/sglang /root/sglang-main
cat > /usr/lib/python3/dist-packages/sglang/launch_server.py <<END
import re, socket, sys, time
port = re.findall("--port[ =]([0-9]+)", " ".join(["--port 30000", *sys.argv]))[-1]
listener = socket.create_server(("", int(port)), reuse_port=True)
time.sleep(9999)
END
chmod +x /opt/llm/bin/start-llm.sh; useradd llm; systemctl daemon-reload
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    machine = Takeover(Host("forms").create(), tmp_path_factory.mktemp("forms"))
    ignored = shutil.ignore_patterns("*.json", "root")
    shutil.copytree(UNITS, machine.host.root / "etc/systemd/system", ignore=ignored, dirs_exist_ok=True)
    shutil.copytree(UNITS / "root", machine.host.root, dirs_exist_ok=True)
    machine.host.shell(LAUNCHER)
    machine.put(
        "/opt/llm/venv-next/bin/sglang", "#!/opt/llm/venv-next/bin/python\nimport sglang.launch_server\n", "755"
    )
    machine.put(
        "/opt/conda/bin/conda", '#!/bin/bash\nshift 4\nPATH=/opt/conda/envs/serve/bin:$PATH "$@"\nexit\n', "755"
    )
    machine.put("/usr/bin/docker", '#!/bin/sh\n[ "$1" != run ] || sleep 9999\n', "755")
    machine.host.shell("systemctl -q enable sglang-envfile@coder")
    yield machine
    machine.host.remove()


@pytest.fixture(scope="module")
def stopped(host):
    return host.adopt()


@pytest.fixture(scope="module")
def running(host, stopped):
    host.host.shell(f"systemctl start {' '.join(EXPECTED)}")
    count = "ps -eo args | grep -cE '^[^ ]*python3? .*sglang(.launch_server| serve)' || true"
    wait_for(lambda: int(host.host.shell(count)) == len(EXPECTED) - 1, "the stand-ins to start", 60)
    host.host.shell(f"rm {PKILL_LOG}")
    return host.adopt()


def flags_in(argv):
    words = argv[argv.index("serve" if "serve" in argv else "sglang.launch_server") + 1 :]
    flags, name = {"host": ["127.0.0.1"], "port": ["30000"]}, "model-path"
    for word in words:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name = SPELLINGS.get(name, name)
            flags[name] = [value] if equals else []
        else:
            flags.setdefault(name, []).append(word)
    return flags


def flags_of(entry):
    flags = {name: [] if value is True else [str(value)] for name, value in entry.get("args", {}).items()}
    flags |= {flag: [str(entry[option])] for option, flag in OPTIONS.items() if option in entry}
    return flags | {flag: [entry[option]] for option, flag in PARSERS.items() if entry[option] != "none"}


def assert_faithful(entries, unit):
    expected = EXPECTED[unit]
    (entry,) = [entry for entry in entries.values() if entry["adopts"] == unit]
    assert flags_of(entry) == flags_in(expected["argv"])
    env = {name: value for name, value in entry["env"].items() if name not in ("PATH", "LANG")}
    wanted = expected["environment"] | expected.get("environment_added_by_wrapper", {})
    assert env == {name: value for name, value in wanted.items() if name != "PATH"}
    assert entry["env"]["PATH"] == wanted.get("PATH", entry["env"]["PATH"])
    assert entry["user"] == ("llm" if "conda" in unit or "envfile" in unit else "root")


@pytest.mark.parametrize("unit", sorted(EXPECTED.keys() - SCRIPTED - {DOCKER}))
def test_a_stopped_unit_is_read_from_systemd(stopped, unit):
    assert_faithful(stopped[1], unit)
    assert {entry["state"] for entry in stopped[1].values()} == {"stopped"}


@pytest.mark.parametrize("unit", sorted(SCRIPTED))
def test_a_stopped_script_is_declined(stopped, unit):
    assert f"{unit}: declined and left alone, because it is not running" in stopped[0].output


@pytest.mark.parametrize("unit", sorted(EXPECTED.keys() - {DOCKER}))
def test_a_running_unit_is_read_from_its_process(running, unit):
    assert_faithful(running[1], unit)


def test_docker_is_declined(stopped, running):
    for run, _entries in (stopped, running):
        assert f"{DOCKER}: declined and left alone, because it runs SGLang inside a container" in run.output


def test_limits_folders_and_interpreters_are_kept(running):
    entries = running[1]
    assert entries["qwen"]["unit"]["Service"] == {"WorkingDirectory": "/root/sglang-main", "RestartSec": "30s"}
    assert "nvidia-persistenced.service" in entries["qwen"]["unit"]["Unit"]["After"]
    assert entries["kimi"]["unit"]["Service"]["LimitMEMLOCK"] == "infinity"
    assert entries["conda"]["python"] == "/opt/conda/envs/serve/bin/python3"
    assert entries["dropin"]["python"] == "/opt/llm/venv-next/bin/python"


def test_hazards_are_pointed_out(running):
    output = running[0].output
    assert "sglang-bash.service: HAZARD: ExecStartPre kills by name" in output
    assert "sglang-bash.service: HAZARD: KillMode=process" in output
    assert "sglang-envfile@coder.service: HAZARD: --api-key is on the command line" in output
    assert "sglang-qwen.service: HAZARD: It listens on 0.0.0.0 with no key" in output


def test_secrets_are_set_apart(host, running):
    folder = host.dest / "host_vars" / host.host.name
    assert "example-not-a-key" not in running[0].output + (folder / "sglang.yml").read_text()
    assert "example-not-a-key" in (folder / "vault.yml").read_text()
    assert (folder / "vault.yml").stat().st_mode & 0o077 == 0


def test_no_file_is_written_over(host, running):
    assert not host.play("adopt", sglang_adopt_dest=str(host.dest)).changed
    file = host.dest / "host_vars" / host.host.name / "sglang.yml"
    file.write_text("mine: true\n")
    run = host.play("adopt", sglang_adopt_dest=str(host.dest))
    assert "exists, so nothing was written" in run.error
    assert file.read_text() == "mine: true\n"


def test_rolling_all_of_them_out_touches_nothing(host, running):
    before = host.snapshot(), [host.main_pid(unit) for unit in EXPECTED]
    assert not host.deploy(*running[1].values()).changed
    assert (host.snapshot(), [host.main_pid(unit) for unit in EXPECTED]) == before
    assert not host.infra.file(PKILL_LOG).exists


def test_status_lists_every_one(host, running):
    run = host.play("status")
    assert run.ok and not run.changed
    assert all(f"({unit})" in run.output for unit in EXPECTED)
    assert "example-not-a-key" not in run.output
