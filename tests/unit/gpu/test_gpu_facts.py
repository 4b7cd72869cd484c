# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import re
import struct
import subprocess
import time

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Failure, Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu import facts, holders
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.facts import gather
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.iommu import behind_translated_iommu
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.nvidia import driver_mismatch
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu.pci import parse_address
from fake_node import NODE_0, NODE_1, audio


def gpus(node):
    return {gpu["address"]: gpu for gpu in gather(node.root)["gpus"]}


@pytest.mark.parametrize(
    "spelling",
    [
        "0000:c1:00.0",
        "c1:00.0",
        "C1:00",
        "0000:c1:00",
        "00000000:C1:00.0",
        "pci-0000:c1:00.0",
        "pci@0000:c1:00.0",
        "pci_0000_c1_00_0",
    ],
)
def test_usual_spellings_of_an_address(spelling):
    assert parse_address(spelling) == "0000:c1:00.0"


@pytest.mark.parametrize("spelling", [2460.0, None, "", "c1", "c1:20.0", "c1:00.8", "10de:2bb5", "c1:00.0; reboot"])
def test_what_is_no_address(spelling):
    with pytest.raises(Refused, match="not a PCI address"):
        parse_address(spelling)


def test_a_host_with_nothing(tmp_path):
    (tmp_path / "proc").mkdir()
    report = gather(tmp_path)
    assert (report["gpus"], report["iommu"]["enabled"], report["boot"]["loader"]) == ([], False, None)
    assert not report["driver"]["loaded"]


def test_a_gpu_is_described_and_nothing_written(node):
    node.program("nvidia-smi", "echo '1, GPU-21, 00000000:21:00.0, 97887, 512'", logged=False)
    node.write(f"sys/bus/pci/devices/{NODE_0[1]}/current_link_width", "8\n")
    node.hold(audio(NODE_0[1]), cgroup="/lxc/200/ns/system.slice/x.service")
    before = node.snapshot()
    gpu = gpus(node)[NODE_0[1]]
    assert node.snapshot() == before
    assert {"name": "RTX PRO 6000", "minor": 1, "uuid": "GPU-21", "memory_mib": 97887}.items() <= gpu.items()
    assert (gpu["numa_node"], gpu["driver"], gpu["link"]["width"]) == (0, "nvidia", 8)
    assert gpu["iommu_group"]["type"] == "DMA-FQ"
    assert [member["bridge"] for member in gpu["iommu_group"]["members"]] == [True, False, False]
    assert gpu["processes"] == [{"pid": 4242, "command": "python3", "container": 200, "vm": None}]


def test_a_card_without_the_driver_is_named_from_the_catalogue(bare_node):
    bare_node.device(NODE_0[0], "030200", "10de:2bb5", -1, 3, "vfio-pci")
    bare_node.write("sys/devices/system/node/online", "0\n")
    bare_node.write("usr/share/misc/pci.ids", "#\n1002  A\n\t2bb5  Other\n10de  N\n\t0008  NV1\n\t2bb5  GB202GL\n")
    gpu = gpus(bare_node)[NODE_0[0]]
    assert (gpu["name"], gpu["minor"], gpu["numa_node"]) == ("GB202GL", None, 0)


def test_holders_are_matched_by_minor_and_by_vfio_group(node, monkeypatch):
    monkeypatch.setattr(holders, "MAJOR", 1)
    node.link("proc/10/fd/3", "/dev/null")  # 1:3
    node.link("proc/11/fd/3", "/dev/urandom")  # 1:9
    node.link("proc/11/fd/4", "/closed/meanwhile")
    node.write("proc/11/cgroup", "0::/qemu.slice/101.scope\n")
    node.write("sys/class/vfio/6/dev", "1:9\n")
    held = {address: [(p["pid"], p["vm"]) for p in gpu["processes"]] for address, gpu in gpus(node).items()}
    assert {address: found for address, found in held.items() if found} == {
        NODE_0[3]: [(10, None)],
        NODE_1[2]: [(11, 101)],
    }


def test_a_process_whose_first_thread_has_exited_still_holds_its_card(node):
    node.hold(NODE_0[0])
    (node.root / "proc/4242/fd/7").unlink()
    node.link("proc/4242/task/4243/fd/7", "/dev/null")
    assert [process["pid"] for process in gpus(node)[NODE_0[0]]["processes"]] == [4242]


def test_the_scan_for_holders_asks_no_file_server(node, monkeypatch):
    node.hold(NODE_0[0])
    statx, flags = holders._LIBC.statx, []
    monkeypatch.setattr(holders._LIBC, "statx", lambda *arguments: flags.append(arguments[2]) or statx(*arguments))
    assert gpus(node)[NODE_0[0]]["processes"]
    assert flags == [0x4000]  # AT_STATX_DONT_SYNC


def test_a_stalled_nvidia_smi_costs_only_the_memory_figure(node, monkeypatch):
    def stall():
        raise Failure("nvidia-smi did not finish")

    monkeypatch.setattr(facts.smi, "gpus", stall)
    gpu = gpus(node)[NODE_0[1]]
    assert (gpu["uuid"], gpu["memory_mib"]) == ("GPU-21", None)


def config_space(acs_control, kind=0x000D):
    """Error reporting at 0x100, which leads to a second capability at 0x2a0, which leads back."""
    space = bytearray(4096)
    struct.pack_into("<I", space, 0x100, 0x2A01_0001)
    struct.pack_into("<IHH", space, 0x2A0, 0x1001_0000 | kind, 0x005F, acs_control)
    return space


@pytest.mark.parametrize(
    ("space", "redirecting"),
    [
        (config_space(0x001D), ["0000:00:01.1"]),
        (config_space(0x0001), []),
        (config_space(0x001D, kind=0x0019), []),
        (bytes(256), []),
        (b"\xff" * 4096, []),
        (None, None),
    ],
    ids=["redirects", "only validates", "no ACS", "conventional PCI", "fallen off the bus", "unreadable"],
)
def test_bridges_whose_acs_redirects(node, space, redirecting):
    real = f"devices/pci0000:00/0000:00:01.1/{NODE_0[1]}"
    (node.root / "sys" / real).parent.mkdir(parents=True)
    (node.root / f"sys/bus/pci/devices/{NODE_0[1]}").rename(node.root / "sys" / real)
    node.link(f"sys/bus/pci/devices/{NODE_0[1]}", f"../../../{real}")
    if space:
        (node.root / "sys/bus/pci/devices/0000:00:01.1/config").write_bytes(space)
    assert gpus(node)[NODE_0[1]]["acs_redirect"] == redirecting


def test_vms_by_address_mapping_arguments_and_reservation(node):
    node.write("etc/pve/qemu-server/101.conf", "hostpci0: 01:00;0000:21:00.1,pcie=1\n\n[old]\nhostpci1: 41:00\n")
    node.write("etc/pve/qemu-server/102.conf", "amd-sev: type=snp\n[PENDING]\nhostpci0: mapping=gpus\n")
    node.write("etc/pve/qemu-server/103.conf", "args: -device vfio-pci,host=c1:00.0 -netdev x,mac=02:00:41:00:00:01\n")
    maps = "".join(f"\tmap node={n},path=0000:{b}:00\n" for n, b in (("pve1", "81"), ("pve1", "a1"), ("pve2", "61")))
    node.write("etc/pve/mapping/pci.cfg", f"nics\n\tmap node=pve1,path=0000:e1:00\n\ngpus\n{maps}")
    node.write("proc/77/comm", "kvm")
    node.write("run/qemu-server/pci-id-reservations", "0000:81:00.0 102 pid:77\n0000:e1:00.0 104 pid:78\n")
    found = [[(vm["vmid"], vm["running"]) for vm in gpu["vms"]] for gpu in gpus(node).values()]
    assert found == [[(101, False)], [(101, False)], [], [], [(102, True)], [(102, False)], [(103, False)], []]
    assert gather(node.root)["sev_snp"]["vms"] == [102]


def test_translated_domains(node):
    node.write("sys/kernel/iommu_groups/0/type", "identity\n")
    assert behind_translated_iommu(["00000000:01:00.0", "00000000:21:00.0"], node.root)
    assert not behind_translated_iommu(["00000000:01:00.0", "00000000:FF:00.0"], node.root)


@pytest.mark.parametrize(
    ("library", "differs"),
    [("lib/libcuda.so.580.95.05", False), ("lib/libcuda.so.580.95.06", True), ("compat/libcuda.so.595.45.04", False)],
)
def test_library_against_module_version(node, monkeypatch, library, differs):
    node.write(library, "")
    node.link("libcuda.so.1", library)
    listing = f"1 libs found\n\tlibcuda.so.1 (libc6,x86-64) => {node.root}/libcuda.so.1\n"
    answer = subprocess.CompletedProcess([], 0, listing)
    monkeypatch.setattr(f"{driver_mismatch.__module__}.run", lambda argv, check: answer)
    assert bool(driver_mismatch(node.root)) == differs


def test_the_files_of_a_real_h100(bare_node, samples):
    outputs = dict(re.findall(r"^\+ (.*)\n((?:[^+].*\n)*)", (samples / "nvidia/h100-host.txt").read_text(), re.M))
    for path in ("proc/driver/nvidia/version", "proc/driver/nvidia/gpus/0000:00:06.0/information"):
        bare_node.write(path, outputs[f"cat /{path}"])
    bare_node.device("0000:00:06.0", "030200", "10de:2330", -1, None, "nvidia")
    report = gather(bare_node.root)
    (gpu,) = report["gpus"]
    assert outputs["nvidia-smi -L"] == f"GPU {gpu['minor']}: {gpu['name']} (UUID: {gpu['uuid']})\n"
    assert (report["driver"]["version"], report["driver"]["open_modules"]) == ("580.178.04", True)


def test_sixteen_gpus_and_five_thousand_processes(bare_node):
    for number in range(16):
        bare_node.card(f"0000:{number + 1:02x}:00.0", number // 8, number, number)
    for descriptor in range(20):
        bare_node.link(f"idle/fd/{descriptor}", "/dev/zero")
    for pid in range(1, 5000):
        (bare_node.root / f"proc/{pid}").symlink_to("../idle")
    bare_node.hold("0000:10:00.0", pid=5000)
    # Processor time, which other load on the machine does not stretch.
    began = time.process_time()
    found = gpus(bare_node)
    assert time.process_time() - began < 2
    assert [len(gpu["processes"]) for gpu in found.values()] == [0] * 15 + [1]
