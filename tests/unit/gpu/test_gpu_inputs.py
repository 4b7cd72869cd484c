# SPDX-License-Identifier: GPL-3.0-or-later
"""Values as INI inventories, extra vars and surveys deliver them, through the roles' own specs and templates."""

from __future__ import annotations

from pathlib import Path

import pytest
from ansible import template
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.parsing.dataloader import DataLoader
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu import parameters
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.pci import read_devices
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.selection import select
from fake_node import NODE_0, NODE_1

trust = getattr(template, "trust_as_template", str)  # new in ansible-core 2.19
ROLES = Path(__file__).parents[3] / "roles"
MODELS = [{"source": "/tank/models", "path": "/models"}]


def load(path):
    trusted = {"trusted_as_template": True} if trust is not str else {}
    return DataLoader().load_from_file(str(ROLES / path), **trusted)


def spec_errors(role, variables):
    options = load(f"{role}/meta/argument_specs.yml")["argument_specs"]["main"]["options"]
    return ArgumentSpecValidator(options).validate(variables).error_messages


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("", []),
        ("[]", []),
        ("C1:00.0\r\n", NODE_1[2:3]),
        ("41:00.0,00000000:61:00.0", NODE_0[2:]),
        ("41:00.0 61:00", NODE_0[2:]),
        ("41:00;61:00", NODE_0[2:]),
        ("[41:00.0, 61:00.0]", NODE_0[2:]),
        ("['41:00.0', \"61:00.0\"]", NODE_0[2:]),
        ("{numa_node: 1}", NODE_1),
        ('{"numa_node":1,"vendor":"10DE"}', NODE_1),
        ("numa_node=0", NODE_0),
        ("numa_node: 0\r\nvendor: nvidia\r\n", NODE_0),
        ({"numa_node": "1\r"}, NODE_1),
    ],
)
def test_a_choice_of_gpus_as_text(node, text, chosen):
    assert spec_errors("gpu_host", {"gpu_host_vfio": text}) == []
    assert [gpu.address for gpu in select("vfio", text, read_devices(node.root))] == chosen


@pytest.mark.parametrize(
    ("choice", "reason"),
    [
        ("{numa_node: 1, vendr: 1002}", "unlike .*vendr"),
        ({"numa_node": 1, "vendr": "1002"}, "unlike .*vendr"),
        ("numa=1", "a selector has a numa_node"),
        ("numa_node=0,1", "one value for each key"),
        ("numa_node=0 numa_node=1", "one value for each key"),
        ({"numa_node": False}, "a selector has a numa_node"),
        (2460.0, "put addresses in quotes"),
        ([2460], "put addresses in quotes"),
        (False, "False is not a PCI address such as"),
        ("all", "'all' is not a PCI address such as"),
        ([{"numa_node": 0}], "is not a PCI address such as"),
    ],
)
def test_a_choice_that_is_refused(node, choice, reason):
    with pytest.raises(Refused, match=f"^vfio: .*{reason}"):
        select("vfio", choice, read_devices(node.root))


@pytest.mark.parametrize("given", ["console=ttyS0,115200 quiet\r\n", ["console=ttyS0,115200", "quiet\r"]])
def test_a_comma_stays_in_its_kernel_parameter(given):
    assert parameters.parse(given) == ["console=ttyS0,115200", "quiet"]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ("iommu=pt,hugepages=16", "Separate parameters by spaces"),
        ("quiet, splash", "Separate parameters by spaces"),
        ('["iommu=pt"]', "is text, not a list"),
        (["console=ttyS0", 115200], "quote a parameter that has a comma"),
        ({"iommu": "pt"}, "must be one word"),
    ],
)
def test_kernel_parameters_that_are_ambiguous(given, reason):
    with pytest.raises(Refused, match=reason):
        parameters.parse(given)


@pytest.mark.parametrize(
    ("given", "mounts"),
    [(MODELS, MODELS), ([], []), ("", []), ("[{source: /tank/models, path: /models}]\r\n", MODELS)],
)
def test_a_containers_variables_as_text(given, mounts):
    variables = {
        "gpu_container_node": "pve1",
        "gpu_container_vmid": "200",
        "gpu_container_gpus": "numa_node=0",
        "gpu_container_onboot": "off",
        "gpu_container_mounts": given,
    }
    assert spec_errors("gpu_container", variables) == []
    arguments = load("gpu_container/tasks/main.yml")[0]["gpufleet.inference.pve_container"]
    assert template.Templar(DataLoader(), variables).template(arguments["mounts"]) == mounts


@pytest.mark.parametrize(
    ("connection", "file", "entry"),
    [
        ({}, "~/.ssh/known_hosts", "llm1"),
        ({"ansible_host": "2001:db8::20", "ansible_port": "22"}, "~/.ssh/known_hosts", "2001:db8::20"),
        ({"ansible_host": "192.0.2.10", "ansible_port": 2200}, "~/.ssh/known_hosts", "[192.0.2.10]:2200"),
        ({"ansible_host": "192.0.2.10"}, "~/.ssh/known_hosts", None),
        ({}, "", None),
        ({}, "off", None),
    ],
)
def test_the_containers_host_key_never_replaces_the_nodes(connection, file, entry):
    (task,) = [task for task in load("gpu_container/tasks/main.yml") if "ansible.builtin.known_hosts" in task]
    templar = template.Templar(
        DataLoader(),
        variables={
            **task["vars"],
            "inventory_hostname": "llm1",
            "hostvars": {"llm1": connection, "pve1": {"ansible_host": "192.0.2.10"}},
            "gpu_container_node": "pve1",
            "gpu_container_known_hosts": file,
            "gpu_container_result": {"host_keys": ["ssh-rsa AAAAr", "ssh-ed25519 AAAAe"]},
        },
    )
    runs = all(templar.template(trust("{{ " + condition + " }}")) for condition in task["when"])
    key = templar.template(task["ansible.builtin.known_hosts"]["key"])
    assert (key if runs else None) == (entry and f"{entry} ssh-ed25519 AAAAe")
