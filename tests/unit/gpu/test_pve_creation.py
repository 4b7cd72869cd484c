# SPDX-License-Identifier: GPL-3.0-or-later
"""A new container on a node as it comes from the installer."""

from __future__ import annotations

import shutil

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Failure, Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._proxmox.changes import Mount
from containers import CONFIG, MODELS, apply, assert_refused, current

pytestmark = pytest.mark.usefixtures("proxmox")

DEBIAN_12, DEBIAN_13 = "debian-12-standard_12.12-1_amd64.tar.zst", "debian-13-standard_13.6-1_amd64.tar.zst"
UBUNTU = "ubuntu-24.04-standard_24.04-2_amd64.tar.zst"


@pytest.fixture
def without_templates(node, proxmox):
    for template in (node.root / "var/lib/vz/template/cache").iterdir():
        template.unlink()
    for name in (DEBIAN_12, DEBIAN_13, UBUNTU, "debian-14-standard_14.0-1_amd64.tar.zst"):
        node.write(f"srv/templates/{name}", "")


def pve_container(node, version):
    status = "Package: pve-container\nStatus: install ok installed\nArchitecture: all\nMaintainer: x\nDescription: x\n"
    node.write("var/lib/dpkg/status", f"{status}Version: {version}\n")


@pytest.mark.usefixtures("without_templates")
def test_a_template_is_downloaded_but_not_in_check_mode(node):
    before = node.snapshot()
    assert "# download a Debian template" in apply(node, check=True)["diff"]["after"]
    assert node.snapshot() == before
    apply(node)
    assert node.commands()[:2] == ["pveam update", f"pveam download local {DEBIAN_13}"]
    assert node.commands()[2].startswith(f"pct create 200 local:vztmpl/{DEBIAN_13} ")


@pytest.mark.usefixtures("without_templates")
def test_a_named_template_is_downloaded_too(node):
    with pytest.raises(Refused, match="nor `pveam available` has the template"):
        apply(node, template="local:vztmpl/ubuntu-24.04.tar.zst")
    apply(node, template=f"local:vztmpl/{UBUNTU}")
    assert f"pveam download local {UBUNTU}" in node.commands()


@pytest.mark.usefixtures("without_templates")
def test_a_node_without_a_network_is_told_to_upload_one(node):
    shutil.rmtree(node.root / "srv/templates")
    with pytest.raises(Failure, match="upload a template"):
        apply(node)
    assert not (node.root / CONFIG).exists()


@pytest.mark.parametrize(
    ("version", "release"), [("5.2.6", 12), ("5.3.1", 13), ("6.0.9", 12), ("6.0.10", 13), ("7.0.0", 13)]
)
def test_a_node_that_cannot_set_up_debian_13_gets_debian_12(node, version, release):
    pve_container(node, version)
    apply(node)
    assert f"debian-{release}-standard" in node.commands()[0]


def test_only_the_keys_among_the_lines_of_the_nodes_root_are_passed_on(node):
    keys = ["ssh-ed25519 AAAAoperator laptop", 'from="192.0.2.1" ssh-rsa AAAAnode root@pve1']
    node.write("root/.ssh/authorized_keys", f"# BEGIN\n{keys[0]}\r\n\n  # ssh-rsa AAAArevoked\nstray\n{keys[1]}")
    apply(node)
    assert node.read("var/lib/lxc/200/rootfs/root/.ssh/authorized_keys").splitlines() == keys


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({}, "900G"),
        ({"mounts": [MODELS]}, "900G"),
        ({"models_disk": "tank:3000"}, "3000G"),
        ({"models_disk": "none"}, None),
        ({"mounts": [Mount("/tank/models", "/var/lib/gpufleet/models")]}, None),
    ],
)
def test_downloaded_models_get_a_volume_of_their_own(node, options, size):
    apply(node, **options)
    volumes = [value for key, value in current(node).current.items() if key.startswith("mp") and "size=" in value]
    assert [volume.partition(",")[2] for volume in volumes] == (
        [f"mp=/var/lib/gpufleet/models,backup=0,replicate=0,size={size}"] if size else []
    )
    assert not apply(node, **options)["changed"]


def test_thickly_provisioned_storage_is_not_taken_unasked(node):
    node.program("pvesh", """echo '[{"storage": "big", "type": "lvm", "active": 1, "avail": 9000000000000}]'""")
    after = apply(node, check=True, template="/tank/template.tar")["diff"]["after"]
    assert "rootfs: big:64" in after and "gpufleet/models" not in after


def test_a_store_that_the_run_has_yet_to_fill_can_be_previewed(node):
    mounts = [Mount("/tank/new", "/models")]
    assert_refused(node, "not a folder on the node", check=True, mounts=mounts)
    assert (
        "/tank/new,mp=/models" in apply(node, check=True, mounts=mounts, planned_folders=["/tank/new"])["diff"]["after"]
    )
