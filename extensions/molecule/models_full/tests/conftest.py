# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import json
import os
import subprocess
from pathlib import Path

import pytest

from lab.layout import CHECKOUT
from lab.server import Server

INVENTORY = Path(__file__).parents[1] / "hosts.yml"


@pytest.fixture(scope="session")
def server():
    """As the last test has left it."""
    return Server("models", INVENTORY)


@pytest.fixture
def qwen(server):
    """As the inventory has it."""
    server.reset()
    return server


@pytest.fixture(scope="session")
def module():
    """Run one of the collection's modules on the scenario's host, and return its result."""

    def call(name, **arguments):
        command = [
            "ansible",
            "models",
            "-i",
            INVENTORY,
            "-m",
            f"gpufleet.inference.{name}",
            "-a",
            json.dumps(arguments),
        ]
        env = {**os.environ, "ANSIBLE_CONFIG": str(CHECKOUT / "ansible.cfg"), "ANSIBLE_FORCE_COLOR": "0"}
        env["ANSIBLE_CALLBACK_RESULT_FORMAT"] = "json"
        done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        result = json.loads(done.stdout[done.stdout.rindex("=> {\n") + 3 :])
        return {**result, "failed": done.returncode != 0}

    return call
