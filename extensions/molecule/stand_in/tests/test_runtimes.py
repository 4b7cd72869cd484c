# SPDX-License-Identifier: GPL-3.0-or-later
"""Where a runtime comes from, and when it goes. These hosts share no runtimes."""

from __future__ import annotations

import pytest

from lab.deployment import changed, finish
from lab.layout import SOURCE
from lab.playbooks import Run
from lab.processes import wait_for

RUNTIMES = "/opt/gpufleet/runtimes"


@pytest.fixture
def machine(boot):
    machine = boot(own_runtimes=True)
    machine.variables = {"sglang_runtime_prune": True}
    return machine


def version(machine, service):
    return machine.client(service).request("/server_info").json()["version"]


def runtimes(machine):
    return machine.host.shell(f"ls {RUNTIMES}").split()


def test_from_an_index_with_an_extra_package(machine, api):
    machine.host.shell("systemd-run python3 -m http.server --bind 127.0.0.1 --directory /lab/stand-in/index 8000")
    wait_for(lambda: machine.infra.socket("tcp://127.0.0.1:8000").is_listening, "the index")
    service = changed(api, runtime={"index_url": "http://127.0.0.1:8000/", "packages": ["idna"]})
    machine.deploy(service, sglang_runtime_wheelhouse=None)
    assert version(machine, api) == "99.0.1"
    machine.host.shell(f"{machine.argv(api)[0]} -c 'import idna'")

    pid, built = machine.pid(api), runtimes(machine)
    run = machine.attempt(changed(service, version="99.0.9"), sglang_runtime_wheelhouse=None)
    assert not run.ok
    assert "99.0.9" in run.error
    assert (machine.pid(api), runtimes(machine)) == (pid, built)


def test_a_wheel_rebuilt_under_its_old_name_is_not_taken_from_the_cache(machine, api):
    machine.host.shell("cp -r /lab/stand-in/wheels /srv/wheels")
    machine.deploy(changed(api, runtime={"wheelhouse": "/srv/wheels", "packages": []}))
    machine.host.shell(
        "cd /tmp && wheel=$(ls /srv/wheels/sglang-99.0.1-*) && python3 -m zipfile -e $wheel tree && cd tree && "
        "echo PATCHED = 1 >> sglang/__init__.py && python3 -m zipfile -c $wheel *"
    )
    machine.deploy(changed(api, runtime={"wheelhouse": "/srv/wheels", "packages": ["idna"]}))
    assert machine.host.shell(f"{machine.argv(api)[0]} -c 'import sglang; print(sglang.PATCHED)'").strip() == "1"


def test_from_a_git_revision(machine, api):
    source = {**api["runtime"], "git": "file:///lab/stand-in/git", "git_revision": "v99.0.2"}
    service = changed(api, version=None, runtime=source)
    machine.deploy(service)
    assert version(machine, api) == "99.0.2"
    assert not machine.deploy(service).changed


def test_own_interpreter_is_left_untouched(machine, api):
    machine.host.shell(
        "python3 -m venv --without-pip /root/ml-env &&"
        " python3 -m zipfile -e /lab/stand-in/wheels/sglang-99.0.3-*.whl /root/ml-env/lib/python3*/site-packages"
    )
    listing = "find /root/ml-env -printf '%p %m %u %T@\\n'"
    before = machine.host.shell(listing)
    service = changed(api, version=None, runtime=None, python="/root/ml-env/bin/python3")

    out_of_reach = machine.attempt(service)
    assert not out_of_reach.ok
    assert "user" in out_of_reach.error

    machine.deploy(changed(service, user="root"))
    assert version(machine, api) == "99.0.3"
    assert machine.host.shell(listing) == before
    assert not machine.infra.file(RUNTIMES).exists


def test_pruning_spares_what_a_rollback_needs(machine, api):
    machine.deploy(api)
    (first,) = runtimes(machine)
    listing = f"find {RUNTIMES}/{first} -printf '%p %T@\\n'"
    before = machine.host.shell(listing)

    assert not machine.attempt(changed(api, version="99.0.2", env={"LAB_FAULT": "die_loading"})).ok
    upgraded = changed(api, version="99.0.3")
    machine.deploy(upgraded)
    assert [name.partition("-")[0] for name in runtimes(machine)] == ["99.0.1", "99.0.3"]
    assert machine.host.shell(listing) == before

    assert machine.play("rollback", upgraded).ok
    assert version(machine, api) == "99.0.1"


def test_role_alone_builds_a_runtime_and_installs_system_packages(machine):
    variables = {
        "sglang_runtime_version": "99.0.2",
        "sglang_runtime_wheelhouse": "/lab/stand-in/wheels",
        "sglang_runtime_packages": [],
        "sglang_runtime_system_packages": ["python3-venv", "hello"],
    }

    def play(*options):
        run = finish(Run(str(SOURCE / "molecule/runtime.yml"), {machine.host.name: variables}, options))
        assert run.ok, run
        return run

    assert play("--check").changed
    assert not machine.infra.file(RUNTIMES).exists
    assert play().changed
    assert not play().changed
    assert machine.infra.package("hello").is_installed
    show_version = "-c 'import sglang; print(sglang.__version__)'"
    assert machine.infra.check_output(f"{RUNTIMES}/99.0.2-*/bin/python {show_version}") == "99.0.2"
