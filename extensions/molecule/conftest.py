# SPDX-License-Identifier: GPL-3.0-or-later
"""Fresh hosts, which boot in a second, for the tests of any scenario."""

from __future__ import annotations

import os
from pathlib import Path

import pytest

from lab.deployment import Machine
from lab.hosts import Host
from lab.playbooks import host_variable

pytest.register_assert_rewrite("lab.interruptions", "lab.server")


@pytest.fixture(scope="session")
def api():
    """A service on the stand-in engine."""
    (service,) = host_variable("sglang_services", "debian12", Path(__file__).parent / "stand_in/hosts.yml")
    return service


@pytest.fixture
def boot():
    hosts = []

    def fresh_machine(**options):
        hosts.append(Host(f"test-{os.getpid()}-{len(hosts) + 1}").create(**options))
        return Machine(hosts[-1])

    yield fresh_machine
    for host in hosts:
        host.remove()


@pytest.fixture
def machine(boot):
    return boot()


@pytest.fixture
def serving(machine, api):
    """A fresh host on which `api` has been rolled out."""
    machine.deploy(api)
    return machine
