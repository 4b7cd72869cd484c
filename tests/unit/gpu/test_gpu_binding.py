# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Failure
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu import cmdline
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.binding import converge
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.boot import read_boot
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.plan import Request
from fake_node import KERNEL, NODE_0, NODE_1, audio

SPLIT = {"nvidia": {"numa_node": 0}, "vfio": {"numa_node": 1}}
HOOK = "etc/initramfs-tools/hooks/gpufleet"
DROP_IN = "etc/default/grub.d/zz-gpufleet.cfg"
FOR_VFIO = [address for gpu in NODE_1 for address in (gpu, audio(gpu))]


def bind(node, check=False, live=True, **options):
    return converge(Request(**{**SPLIT, **options}), allow_live=live, check_mode=check, root=node.root)


def undo(node, live=True):
    return converge(None, allow_live=live, check_mode=False, root=node.root)


def test_check_mode_then_the_split_then_nothing_then_the_undoing(node):
    before = node.snapshot()
    predicted = bind(node, check=True)
    assert node.snapshot() == before
    assert bind(node) == predicted
    assert predicted["devices"] == {**dict.fromkeys(NODE_0, "nvidia"), **dict.fromkeys(FOR_VFIO, "vfio-pci")}
    assert (predicted["changed"], predicted["reboot_required"]) == (True, False)
    assert {address: node.driver(address) for address in predicted["devices"]} == predicted["devices"]

    bound = node.snapshot()
    assert not bind(node)["changed"]
    assert node.snapshot() == bound

    assert undo(node)["changed"]
    assert [node.driver(address) for address in FOR_VFIO] == ["nvidia", "snd_hda_intel"] * 4
    assert not [
        path for path in node.root.rglob("*") if path.is_file() and "gpufleet" in str(path.relative_to(node.root))
    ]
    assert not undo(node)["changed"]


def test_the_boot_script_pins_only_planned_hardware_and_takes_it_from_built_in_drivers(node):
    bind(node, live=False)
    node.write(f"sys/bus/pci/devices/{NODE_1[0]}/vendor", "0x144d\n")
    built_in = f"sys/bus/pci/devices/{audio(NODE_1[1])}/driver"
    node.write("sys/bus/pci/drivers/snd_hda_intel/unbind", "")
    for address in (*NODE_0, *FOR_VFIO):
        node.bind(address, None)
    node.link(built_in, "../../drivers/snd_hda_intel")
    (node.root / "image/conf/conf.d").mkdir(parents=True)
    subprocess.run([node.root / HOOK], env={"DESTDIR": node.root / "image"}, check=True)
    script = node.read("image/conf/conf.d/gpufleet").replace('"/sys/', f'"{node.root}/sys/')
    subprocess.run(["sh", "-c", script], check=True)
    found = [node.read(f"sys/bus/pci/devices/{gpu}/driver_override").strip() for gpu in NODE_0 + NODE_1]
    assert found == ["nvidia"] * 4 + ["(null)"] + ["vfio-pci"] * 3
    assert node.read(f"{built_in}/unbind") == f"{audio(NODE_1[1])}\n"


def test_a_card_that_goes_missing_from_the_options_keeps_its_binding(node):
    devices = bind(node)["devices"]
    result = bind(node, nvidia=None, vfio=[NODE_1[0]])
    assert (result["changed"], result["devices"]) == (False, devices)


def test_a_card_comes_back_whole(node):
    bind(node)
    bind(node, nvidia=["81:00"], vfio=None)
    assert (node.driver(NODE_1[0]), node.driver(audio(NODE_1[0]))) == ("nvidia", "snd_hda_intel")
    assert audio(NODE_1[0]) not in node.read(HOOK)


DOUBTS = {
    "is held by nvidia-persiste": lambda node: node.hold(NODE_1[0], "nvidia-persiste"),
    "kernel module nvidia_modeset": lambda node: node.write("sys/module/nvidia/holders/nvidia_modeset", ""),
    "is on nouveau": lambda node: node.bind(NODE_1[0], "nouveau"),
    "is on xhci_hcd": lambda node: node.device("0000:82:00.0", "0c0330", "1b21:2142", 1, 4, "xhci_hcd"),
    "shows the console": lambda node: node.write(f"sys/bus/pci/devices/{NODE_1[0]}/boot_vga", "1\n"),
    "has no known device minor": lambda node: node.minor(NODE_1[0], "?"),
    "is given to container 200": lambda node: node.write("etc/pve/lxc/200.conf", "dev0: /dev/nvidia4\n"),
}


@pytest.mark.parametrize("reason", DOUBTS)
def test_what_is_not_provably_idle_waits_for_a_reboot(node, reason):
    DOUBTS[reason](node)
    result = bind(node, allow_console=True)
    assert result["reboot_required"]
    assert reason in result["reboot_reasons"][0]
    assert "vfio-pci" not in map(node.driver, FOR_VFIO)
    assert f"{NODE_1[0]} 10de:2bb5 vfio-pci" in node.read(HOOK)
    again = bind(node, allow_console=True)
    assert (again["changed"], again["reboot_required"]) == (False, True)


def test_a_card_opened_during_the_rebuild_is_not_unbound(node):
    node.hold(NODE_1[0])
    (node.root / "proc/4242").rename(node.root / "later")
    node.program("update-initramfs", f"mv {node.root}/later {node.root}/proc/4242")
    assert bind(node)["reboot_required"]
    assert node.driver(NODE_1[0]) == "nvidia"


def test_a_failed_rebuild_is_made_up_for(node):
    node.program("update-initramfs", "echo no space left >&2; exit 1")
    with pytest.raises(Failure, match="no space left"):
        bind(node, live=False)
    node.program("update-initramfs")
    assert bind(node, live=False)["changed"]
    assert node.commands() == ["update-initramfs -u -k all"] * 2


def test_a_driver_built_only_for_the_coming_kernel_waits_for_it(node):
    (node.root / "proc/driver/nvidia/version").unlink()
    (node.root / f"lib/modules/{KERNEL}").rename(node.root / "lib/modules/6.17.2-1-pve")
    node.write("boot/vmlinuz-6.17.2-1-pve", "")
    node.bind(NODE_0[0], None)
    assert "not for the running kernel" in bind(node)["reboot_reasons"][0]


@pytest.mark.parametrize(
    ("partition", "edited", "refresh"),
    [
        (None, DROP_IN, "update-grub"),
        ("grub (versions: 6.14)", DROP_IN, "proxmox-boot-tool refresh"),
        ("uefi (versions: 6.14), grub (versions: 6.14)", DROP_IN, "proxmox-boot-tool refresh"),
        ("uefi (versions: 6.14)", "etc/kernel/cmdline", "proxmox-boot-tool refresh"),
    ],
)
def test_kernel_parameters_for_each_boot_loader(node, partition, edited, refresh):
    originals = {
        "etc/kernel/cmdline": "root=ZFS=rpool quiet\nignored\n",
        "etc/default/grub": node.read("etc/default/grub"),
    }
    node.write("etc/kernel/cmdline", originals["etc/kernel/cmdline"])
    if partition:
        node.boot_tool(partition)
    result = bind(node, kernel_parameters=["quiet", "iommu=pt"])
    assert result["kernel_parameters"] == ["iommu=pt"]
    assert result["reboot_reasons"] == ["the kernel parameter iommu=pt is not active yet"]
    assert "iommu=pt" in node.read(edited)
    assert refresh in node.commands()
    assert not bind(node, kernel_parameters=["quiet", "iommu=pt"])["changed"]
    assert not bind(node)["changed"]
    undo(node)
    assert {path: node.read(path) for path in originals} == originals
    assert not (node.root / DROP_IN).exists()
    assert node.commands().count(refresh) == 2


@pytest.mark.parametrize("systemd_boot", [False, True])
def test_a_new_value_replaces_the_one_added_earlier_and_keeps_its_place(node, systemd_boot):
    if systemd_boot:
        node.boot_tool("uefi")
        node.write("etc/kernel/cmdline", "root=ZFS=rpool\n")
    theirs = read_boot(node.root).configured
    bind(node, kernel_parameters=["iommu.strict=1"])
    for size, count in (("1G", 16), ("1G", 32), ("1G", 16), ("2M", 16)):
        wanted = [f"hugepagesz={size}", f"hugepages={count}"]
        bind(node, kernel_parameters=wanted)
        assert read_boot(node.root).configured == [*theirs, "iommu.strict=1", *wanted]
        assert not bind(node, kernel_parameters=wanted)["changed"]
    undo(node)
    assert read_boot(node.root).configured == theirs


def test_going_back_to_the_operators_own_value_needs_a_reboot(node):
    node.write("etc/default/grub", "GRUB_CMDLINE_LINUX=hugepages=8\n")
    bind(node, kernel_parameters=["hugepages=16"])
    node.write("proc/cmdline", "hugepages=8 hugepages=16")
    for _run in range(2):
        reasons = bind(node, kernel_parameters=["hugepages=8"])["reboot_reasons"]
        assert reasons == ["the kernel parameter hugepages=16 is still active"]


def test_an_undoing_asks_for_its_reboot_until_it_has_had_it(node):
    bind(node, kernel_parameters=["iommu.strict=1"])
    node.write("proc/cmdline", "iommu.strict=1")
    first = undo(node, live=False)
    assert len(first["reboot_reasons"]) == 1 + len(FOR_VFIO)
    before = node.snapshot()
    again = undo(node, live=False)
    assert (again["changed"], again["reboot_reasons"]) == (False, first["reboot_reasons"])
    assert node.snapshot() == before

    assert undo(node)["reboot_reasons"] == ["the kernel parameter iommu.strict=1 is still active"]
    assert node.driver(NODE_1[0]) == "nvidia"
    shutil.rmtree(node.root / "run")
    assert not undo(node)["reboot_required"]


def test_a_group_on_its_way_back_is_not_taken_for_a_split_one(node):
    node.device("0000:82:00.0", "0c0330", "1b21:2142", 1, 4, None)
    bind(node)
    first, again = (bind(node, nvidia=[NODE_1[0]], vfio=None, live=False) for _run in range(2))
    assert "0000:82:00.0 is on vfio-pci" in first["reboot_reasons"]
    assert (again["changed"], again["reboot_reasons"]) == (False, first["reboot_reasons"])


def test_a_second_run_is_locked_out_during_the_rebuild(node):
    node.program("update-initramfs", f"flock -n {node.root}/boot true; echo $? >{node.root}/second")
    bind(node)
    assert node.read("second") == "1\n"


@pytest.mark.parametrize(
    ("line", "identity"),
    [
        ("iommu.passthrough=yes", True),
        ("iommu.passthrough=True", True),
        ('"iommu=pt"', True),
        ("iommu=pt iommu.passthrough=maybe", True),
        ("iommu=pt iommu.passthrough=off", False),
    ],
)
def test_identity_is_read_as_the_kernel_reads_it(line, identity):
    assert bool(cmdline.identity_request(cmdline.split(line))) == identity


def test_an_intel_iommu_is_turned_on_before_any_group_is_trusted(bare_node):
    bare_node.eight_cards(iommu=False)
    bare_node.write("sys/firmware/acpi/tables/DMAR", "")
    result = bind(bare_node)
    assert (result["kernel_parameters"], result["reboot_required"]) == (["intel_iommu=on"], True)
    assert "vfio-pci" not in bare_node.read(HOOK)
    bare_node.eight_cards()
    assert not bind(bare_node)["reboot_required"]
    assert bare_node.driver(NODE_1[0]) == "vfio-pci"


def test_identity_is_fine_without_snp_and_a_removed_iommu_pt_needs_only_a_reboot(node):
    node.write("proc/cmdline", "iommu=pt")
    node.write("sys/kernel/iommu_groups/0/type", "identity\n")
    assert not bind(node)["reboot_required"]
    assert "still has iommu=pt" in bind(node, sev_snp=True)["reboot_reasons"][0]


def test_settings_that_do_not_conflict(node):
    node.write("etc/modprobe.d/vfio.conf", "# options vfio-pci ids=10de:2bb5\noptions vfio-pci ids=15b3:101e\n")
    node.write(f"etc/driverctl.d/pci-{NODE_1[0]}", "vfio-pci\n")
    node.write("etc/pve/qemu-server/101.conf", "hostpci0: 81:00\n")
    node.write("proc/cmdline", "pcie_acs_override=downstream")
    node.hold(NODE_0[0])
    assert "pcie_acs_override" in bind(node)["warnings"][0]
    assert node.driver(NODE_1[0]) == "vfio-pci"


def test_parameters_go_before_those_for_init():
    line = 'root=x a="b c" -- single'
    assert cmdline.split(cmdline.add(line, ["iommu=pt"])) == ["root=x", 'a="b c"', "iommu=pt"]
    assert cmdline.remove(cmdline.add(line, ["iommu=pt"]), ["iommu=pt"]) == line


def test_public_command_lines_are_read_and_survive_an_edit(samples):
    lines = (samples / "proxmox/06-kernel-cmdlines.txt").read_text().splitlines()
    parsed = [cmdline.split(line) for line in lines]
    assert [cmdline.identity_request(words) for words in parsed] == ["iommu=pt"] * 4 + [None]
    assert [cmdline.iommu_off_request(words) for words in parsed] == [None] * 4 + ["iommu=off"]
    assert [len(cmdline.values(words, "vfio-pci.ids")) for words in parsed] == [0, 0, 2, 2, 0]
    for line in lines:
        edited = cmdline.add(line, ["iommu.strict=1"])
        assert edited.split() == [*line.split(), "iommu.strict=1"]
        assert cmdline.remove(edited, ["iommu.strict=1"]) == line


def test_a_public_desktop_moves_four_functions_and_leaves_the_root_port(bare_node, samples):
    for row in (samples / "proxmox/08-iommu-groups-desktop.txt").read_text().splitlines()[1:]:
        group, address, pci_class, pci_id = row.split()[1:5]
        bare_node.device(address, f"{pci_class}00", pci_id, 0, group, None)
    bind(bare_node, nvidia=None, vfio={"numa_node": 0})
    addresses = sorted(path.name for path in (bare_node.root / "sys/bus/pci/devices").iterdir())
    assert [bare_node.driver(address) for address in addresses] == [None] * 3 + ["vfio-pci"] * 4


def test_a_partition_with_both_loaders_goes_by_the_one_that_booted(node):
    node.boot_tool("uefi (versions: 6.14), grub (versions: 6.14)")
    node.write("proc/cmdline", r"initrd=\EFI\proxmox\6.14\initrd.img root=ZFS=rpool")
    node.write("etc/kernel/cmdline", "root=ZFS=rpool\n")
    bind(node, kernel_parameters=["iommu.strict=1"])
    assert node.read("etc/kernel/cmdline") == "root=ZFS=rpool iommu.strict=1\n"
    assert not (node.root / DROP_IN).exists()


def test_a_driver_before_branch_580_is_pointed_out(node):
    assert bind(node, check=True)["warnings"] == []
    node.write("proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86.10  R")
    assert "needs 580 or later" in bind(node, check=True)["warnings"][0]


@pytest.mark.parametrize(("word", "override"), [("gpufleet.pins=off", "(null)"), ("quiet", "vfio-pci")])
def test_the_pins_have_an_off_switch(node, word, override):
    bind(node)
    (node.root / "image/conf/conf.d").mkdir(parents=True)
    subprocess.run([node.root / HOOK], env={"DESTDIR": node.root / "image"}, check=True)
    attribute = f"sys/bus/pci/devices/{NODE_1[0]}/driver_override"
    node.write(attribute, "(null)")
    for address in (*NODE_0, *FOR_VFIO):
        node.bind(address, None)
    node.write("proc/cmdline", f"root=/dev/sda1 {word}\n")
    script = node.read("image/conf/conf.d/gpufleet").replace('"/sys/', f'"{node.root}/sys/')
    subprocess.run(["sh", "-c", script.replace("</proc/", f"<{node.root}/proc/")], check=True)
    assert node.read(attribute).strip() == override


def test_a_node_that_0_1_0_has_bound_keeps_its_bindings_without_a_reboot_and_can_be_undone(node):
    recording = json.loads((Path(__file__).parents[2] / "releases/0.1.0-node.json").read_text())
    for path, text in recording["files"].items():
        node.write(path, text)
    for address, driver in recording["drivers"].items():
        node.bind(address, driver)

    # The cards for vfio-pci are not named, so only the record can tell.
    result = converge(Request(nvidia={"numa_node": 0}), allow_live=True, check_mode=False, root=node.root)
    assert (result["devices"], result["reboot_required"]) == (recording["drivers"], False)
    assert result["kernel_parameters"] == ["iommu.strict=1"]
    assert {address: node.driver(address) for address in result["devices"]} == recording["drivers"]
    assert not bind(node, kernel_parameters=["iommu.strict=1"])["changed"]

    undo(node)
    assert [node.driver(address) for address in FOR_VFIO] == ["nvidia", "snd_hda_intel"] * 4
    assert [path for path in recording["files"] if "gpufleet" in path and (node.root / path).exists()] == []
