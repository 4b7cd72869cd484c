# SPDX-License-Identifier: GPL-3.0-or-later
"""A host as release 0.1.0 leaves it: with two revisions of a service, an adopted unit and a gateway.

`tests/lab/run python -m lab.release` records such a host, for checkouts without history and for the unit tests.
"""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

from .adoption import PYTHON, Takeover
from .deployment import Service, changed
from .fleet import GATEWAY_UNIT, Fleet
from .hosts import Host
from .layout import CHECKOUT
from .playbooks import host_variable
from .processes import wait_for

COMMIT = "ce39129"
RECORDING = CHECKOUT / "tests/releases/0.1.0-host.json"
HAND_WRITTEN = "llm.service"
UNIT = f"[Service]\nExecStart={PYTHON} -m sglang.launch_server --model /lab/models/tiny-qwen --port 30001"
_OURS = (
    "/var/lib/gpufleet /etc/gpufleet-gateway $(find /etc/systemd/system -regex '.*/\\(sglang\\|llm\\|gpufleet\\).*')"
)


def extract(collections: Path) -> bool:
    folder = collections / "ansible_collections/gpufleet/inference"
    folder.mkdir(parents=True)
    command = ["git", "-c", "safe.directory=*", "archive", COMMIT]
    archive = subprocess.run(command, cwd=CHECKOUT, capture_output=True, check=False)
    if archive.returncode == 0:
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return archive.returncode == 0


def deploy(machine: Takeover, api: Service, collections: Path) -> Fleet:
    """The services listen on loopback, so that a recording holds no address of the lab."""
    fleet, api = Fleet([machine]), changed(api, host=None)
    machine.put(f"/etc/systemd/system/{HAND_WRITTEN}", f"{UNIT}\n[Install]\nWantedBy=multi-user.target\n")
    machine.host.shell(f"systemctl -q enable --now {HAND_WRITTEN}")
    wait_for(lambda: ":7531 " in machine.host.shell("cat /proc/net/tcp"), "port 30001")
    with patch.dict(os.environ, ANSIBLE_COLLECTIONS_PATH=str(collections)):
        (adopted,) = machine.adopt()[1].values()
        fleet.want(api, adopted)
        fleet.deploy()
        fleet.want(*(changed(service, args={"label": "second"}) for service in (api, adopted)))
        assert str(collections) in fleet.deploy().output
    return fleet


def replay(machine: Takeover) -> Fleet:
    recording = json.loads(RECORDING.read_text().replace("@HOST@", machine.host.name))
    for name, _password, _uid, _gid, comment, home, shell in (line.split(":") for line in recording["users"]):
        machine.host.shell(f"useradd --system -U -c '{comment}' -d {home} -s {shell} {name}")
    for path, file in recording["files"].items():
        if "link" in file:
            machine.host.shell(f"ln -s {file['link']} {path}")
        else:
            machine.put(path, file["text"], file["mode"])
            machine.host.shell(f"chown {file['owner']} {path}")
    machine.host.kill()
    machine.host.boot()
    fleet = Fleet([machine])
    fleet.want(*recording["services"])
    wait_for(lambda: ":7580 " in machine.host.shell("cat /proc/net/tcp"), GATEWAY_UNIT)
    wait_for(lambda: len(fleet.ready()) == 2, "both workers")
    return fleet


def record(folder: Path) -> None:
    api = host_variable("sglang_services", "debian12", CHECKOUT / "extensions/molecule/stand_in/hosts.yml")[0]
    machine, files = Takeover(Host("recorded-host").create(), folder).with_stand_in(), {}
    try:
        assert extract(folder / "collections")
        fleet = deploy(machine, api, folder / "collections")
        for line in sorted(machine.host.shell(f"find {_OURS} ! -type d -printf '%p %m %u %l\\n'").splitlines()):
            path, mode, owner, link = line.split(" ")
            text = "" if link else machine.host.shell(f"cat {path}")
            files[path] = {"link": link} if link else {"mode": mode, "owner": owner, "text": text}
        users = machine.host.shell("grep gpufleet /etc/passwd").splitlines()
        with patch.dict(os.environ, ANSIBLE_COLLECTIONS_PATH=str(folder / "collections")):
            with machine.mid_swap(fleet.services[0][0]) as (run, _service):
                journal = machine.host.shell("cat /var/lib/gpufleet/handover.json")
            run.wait()
    finally:
        machine.host.remove()
    recording = {"services": fleet.services[0], "users": users, "files": files, "journal_in_mid_swap": journal}
    RECORDING.write_text(json.dumps(recording, indent=1).replace("recorded-host", "@HOST@") + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(scratch))
