# SPDX-License-Identifier: GPL-3.0-or-later
"""The collection as users get it. `make packaging` builds the archive and the tools, and runs these in the lab."""

from __future__ import annotations

import json
import os
import shutil
import tarfile

import pytest

from lab.deployment import SECRET, changed
from lab.fleet import GATEWAY, fresh_fleet
from lab.hosts import Host
from lab.layout import BUILD, CHECKOUT
from lab.playbooks import LAB_INVENTORY, host_variable
from lab.processes import run

(ARCHIVE,) = (BUILD / "dist").glob("gpufleet-inference-*.tar.gz")


def tool(environment, *argv, cwd=CHECKOUT, **variables):
    """Without the lab's settings that lead Ansible to the checkout."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("ANSIBLE_CONFIG", "PYTHONPATH")}
    path = f"{BUILD}/tools/{environment}/bin:{os.environ['PATH']}"
    return run(*argv, cwd=cwd, env={**inherited, "PATH": path, **{name: str(each) for name, each in variables.items()}})


def test_the_archive_is_small_and_holds_only_the_product():
    with tarfile.open(ARCHIVE) as archive:
        top = {name.split("/")[0] for name in archive.getnames()}
    assert {"plugins", "roles", "playbooks", "docs", "meta"} <= top
    assert not {name for name in top if name.startswith(".") or name in ("build", "tests")}
    assert ARCHIVE.stat().st_size < 1_000_000


def test_galaxy_importer_accepts_it(tmp_path):
    log = tool("publishing", "python", "-m", "galaxy_importer.main", ARCHIVE, cwd=tmp_path, ANSIBLE_HOME=tmp_path)
    assert "Importer processing completed successfully" in log
    assert [line for line in log.splitlines() if line.startswith(("ERROR", "WARNING"))] == []


def test_every_module_and_role_has_a_reference_page():
    modules = {f"{path.stem}_module.rst" for path in (CHECKOUT / "plugins/modules").glob("[!_]*.py")}
    roles = {f"{path.name}_role.rst" for path in (CHECKOUT / "roles").iterdir()}
    assert modules | roles <= {path.name for path in (BUILD / "reference").glob("*.rst")}


def test_ansible_builder_accepts_the_execution_environment(tmp_path):
    definition = CHECKOUT / "extensions/awx/execution-environment.yml"
    tool("publishing", "ansible-builder", "create", "--file", definition, "--context", tmp_path)
    assert (tmp_path / "_build/collection" / ARCHIVE.name).exists()


@pytest.mark.parametrize("core", ["oldest", "newest"])
def test_unit_tests(core, tmp_path):
    assert " passed" in tool(core, "pytest", "-q", "-o", f"cache_dir={tmp_path}", HYPOTHESIS_STORAGE_DIRECTORY=tmp_path)


def git_url(folder):
    """A repository of the files that the checkout would commit."""
    for name in run("git", "-c", "safe.directory=*", "ls-files", "-co", "--exclude-standard", cwd=CHECKOUT).split("\n"):
        if name and os.path.lexists(CHECKOUT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name, follow_symlinks=False)
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=copy"]):
        run("git", "-c", "user.name=lab", "-c", "user.email=lab@example.invalid", *arguments, cwd=folder)
    return f"git+file://{folder}"


@pytest.mark.parametrize(("source", "core"), [("archive", "oldest"), ("git", "newest")])
def test_once_installed_it_rolls_out_and_reverts_a_fleet_by_its_full_name(source, core, tmp_path):
    def ansible(*argv):
        places = {"ANSIBLE_COLLECTIONS_PATH": tmp_path / "installed", "ANSIBLE_HOME": tmp_path / "home"}
        return tool(core, *argv, cwd=tmp_path, ANSIBLE_PIPELINING=True, **places)

    def rollout():
        groups = {"sglang_servers": fleet.hosts(), "sglang_gateways": {fleet.names[0]: GATEWAY}}
        (tmp_path / "hosts.json").write_text(json.dumps({name: {"hosts": hosts} for name, hosts in groups.items()}))
        command = "ansible-playbook -vvv -i hosts.json -e sglang_revert_on_failure=true gpufleet.inference.rollout"
        output = ansible("sh", "-c", f"{command} 2>&1; echo status $?")
        assert SECRET not in output
        assert "DEPRECATION" not in output
        assert str(CHECKOUT / ".collections") not in output
        return output

    ansible("ansible-galaxy", "collection", "install", ARCHIVE if source == "archive" else git_url(tmp_path / "git"))
    shutil.copytree(LAB_INVENTORY / "group_vars", tmp_path / "group_vars")
    (api,) = host_variable("sglang_services", "fleet12", CHECKOUT / "extensions/molecule/fleet/hosts.yml")
    with fresh_fleet(2) as fleet:
        fleet.want(api)
        assert rollout().endswith("status 0\n")
        fleet.services = [[changed(api, env={"LAB_FAULT": fault})] for fault in ("none", "die_loading")]
        with fleet.streams(api) as streams:
            output = rollout()
    assert output.endswith("status 2\n")
    assert " reverted " in output
    assert streams.failures == []


@pytest.mark.parametrize("core", ["oldest", "newest"])
def test_name_and_model_alone_mean_the_default_runtime(core, tmp_path):
    host = Host(f"defaults-{core}").create()
    variables = {"sglang_services": [{"name": "plain", "model": "org/model"}]}
    (tmp_path / "hosts.json").write_text(json.dumps({"sglang_servers": {"hosts": {host.name: variables}}}))
    try:
        preview = ["-i", tmp_path / "hosts.json", "--check", "--diff", "gpufleet.inference.rollout"]
        output = tool(core, "ansible-playbook", *preview, ANSIBLE_HOME=tmp_path / "home")
    finally:
        host.remove()
    assert "/opt/gpufleet/runtimes/1.0.1-bc2cf3b11416/bin/python" in output
