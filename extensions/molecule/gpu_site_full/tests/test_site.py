# SPDX-License-Identifier: GPL-3.0-or-later
"""One node's life after `site`, in order: serving, a wrong card, a reboot, changes, and the undoing."""

from __future__ import annotations

import re
from pathlib import Path

import pytest

from guest.machine import NODE_0_GPUS, NODE_1_GPUS, SECOND_FUNCTIONS
from guest.node import Node

CONFIG = "/etc/pve/lxc/200.conf"
ASK = """
import json, time, urllib.request
body = json.dumps({"model": "api", "messages": [{"role": "user", "content": "Hello"}]}).encode()
url = "http://127.0.0.1:30000/v1/chat/completions"
request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
for attempt in range(300):
    try:
        print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
        break
    except OSError:
        time.sleep(1)
"""


@pytest.fixture(scope="module")
def node():
    return Node(Path(__file__).parents[1] / "hosts.yml")


def inside(node, script):
    return node.shell("pct exec 200 --keep-env 0 -- /bin/sh -ec %s", f"PATH=/usr/local/bin:/usr/bin; {script}")


def answer(node):
    return node.shell("pct exec 200 --keep-env 0 -- /usr/bin/python3 -c %s", ASK)


def assert_has_only_its_own_gpus(node, minors):
    assert inside(node, "cd /dev; echo nvidia[0-9]*").split() == [f"nvidia{minor}" for minor in minors]
    as_service = "setpriv --reuid=sglang-api --regid=sglang-api --clear-groups"
    reachable = inside(node, f"{as_service} nvidia-smi --query-gpu=pci.bus_id")
    assert reachable.split() == [f"0000{address}" for address in NODE_1_GPUS]
    assert inside(node, "mknod /root/other c 195 9 2>&1 || true").endswith("Operation not permitted")


def the_container_serves_on_its_own_gpus(node):
    assert answer(node)
    assert_has_only_its_own_gpus(node, [0, 1, 2, 3])


def it_has_the_nodes_libraries_and_its_numa_node(node):
    assert inside(node, """python3 -c 'import ctypes; print(ctypes.CDLL("libcuda.so.1").cuInit(0))'""") == "0"
    assert "Read-only" in inside(node, "touch /opt/nvidia-driver/x 2>&1 || true")
    assert re.findall(r"_list:\s+(\S+)", inside(node, "cat /proc/1/status")) == ["1", "1"]
    assert re.search(r"locked memory\s+unlimited\s+unlimited", inside(node, "cat /proc/1/limits"))
    assert inside(node, "cat /proc/1/uid_map").split() == ["0", "100000", "65536"]


def the_template_was_downloaded_and_models_stay_off_the_root_disk(node):
    assert node.shell("ls /var/lib/vz/template/cache").startswith("debian-13-standard")
    mounts = inside(node, "cat /proc/1/mountinfo")
    assert " /var/lib/gpufleet/models rw," in mounts
    assert " /store ro," in mounts


def two_gpus_behind_the_iommu_use_no_peer_to_peer_transfer(node):
    process = inside(node, "cd /proc/$(systemctl show --value -p MainPID sglang-api); cat cmdline environ").split("\0")
    assert {"--disable-custom-all-reduce", "NCCL_P2P_DISABLE=1"} <= set(process)


def the_container_does_not_start_once_its_node_leads_to_another_card(node):
    node.shell("pct shutdown 200")
    # The two cards trade places at the lowest free minor: the container's node now leads to one that is not its own.
    node.shell(f"""set -e; cd /sys/bus/pci
        echo {NODE_1_GPUS[0]} >drivers/nvidia/unbind
        echo {NODE_0_GPUS[1]} >drivers/vfio-pci/unbind
        echo nvidia >devices/{NODE_0_GPUS[1]}/driver_override
        echo {NODE_0_GPUS[1]} >drivers_probe
        echo {NODE_1_GPUS[0]} >drivers_probe""")
    assert "startup for container '200' failed" in node.shell("! pct start 200 2>&1")
    assert "devN keys do not match" in node.shell("cat /var/lib/lxc/200/start.log")

    node.shell("systemctl restart gpufleet-gpus && pct start 200")
    assert_has_only_its_own_gpus(node, [1, 2, 3, 4])


def a_reboot_keeps_the_bindings_and_the_container_follows_its_cards(node):
    node.shell(f"mknod /dev/nvidia-modeset c 195 254 && sed -i '1i dev20: /dev/nvidia-modeset' {CONFIG}")
    boot = node.boot_id()
    run = node.play(
        "provision", "--limit=pve1", gpu_host_kernel_parameters=["iommu.strict=1"], gpu_host_allow_reboot=True
    )
    assert run.returncode == 0
    assert node.boot_id() != boot
    assert node.shell("systemctl is-active pve-guests") == "active"
    assert {"iommu.strict=1", "mitigations=off"} <= set(node.shell("cat /proc/cmdline").split())
    assert node.drivers([*NODE_0_GPUS, SECOND_FUNCTIONS[0]]) == {"vfio-pci"}
    assert node.viable(NODE_0_GPUS) == NODE_0_GPUS
    assert node.claimed_by_nvidia() == NODE_1_GPUS
    assert answer(node)
    assert_has_only_its_own_gpus(node, [0, 1, 2, 3])


def a_serving_container_restarts_only_with_consent_and_is_then_verified(node):
    change = {"gpu_container_mounts": [{"source": "/models", "path": "/models", "read_only": False}]}
    before = node.snapshot()
    refused = node.play("provision", "--limit=llm1", **change)
    assert refused.returncode != 0
    assert "is serving: sglang-api" in refused.stdout
    assert node.snapshot() == before

    mac = node.shell(f"grep ^net0 {CONFIG}")
    restarted = node.play("provision", "--limit=llm1", gpu_container_allow_restart=True, **change)
    assert restarted.returncode == 0
    assert "restarted to take up mp2" in restarted.stdout
    assert "transaction to verify" in restarted.stdout
    assert node.shell(f"grep ^net0 {CONFIG}") == mac
    assert " /models rw," in inside(node, "cat /proc/1/mountinfo")


def less_memory_is_not_given_to_a_serving_container(node):
    before = node.snapshot()
    refused = node.play("provision", "--limit=llm1", gpu_container_memory=256)
    assert "less memory (256 MiB" in refused.stdout
    assert node.snapshot() == before
    assert int(node.shell("cat /sys/fs/cgroup/lxc/200/memory.max")) > 256 << 20


def a_change_with_which_it_cannot_start_is_taken_back(node):
    node.shell(f"echo %s >>{CONFIG}", f"lxc.hook.pre-start: /bin/sh -c '! grep -q fatal[_]path {CONFIG}'")
    before = node.shell(f"cat {CONFIG}")
    mounts = [{"source": "/srv", "path": "/fatal_path"}]
    run = node.play("provision", "--limit=llm1", gpu_container_allow_restart=True, gpu_container_mounts=mounts)
    assert run.returncode != 0
    assert "Its configuration is as it was" in run.stdout
    assert node.shell(f"cat {CONFIG}") == before
    assert answer(node)


def lines_from_an_older_guide_are_converted(node):
    line = "lxc.mount.entry: /dev/nvidiactl dev/nvidiactl none bind,optional,create=file"
    node.shell(f"echo '{line}' >>{CONFIG} && pct shutdown 200 && ! pct start 200")
    assert node.play("provision", "--limit=llm1").returncode == 0
    assert line not in node.shell(f"cat {CONFIG}")
    assert answer(node)


def a_container_that_cannot_be_entered_names_the_cure(node):
    inside(node, "mv /root/.ssh /root/.ssh-away")
    options = {"gpu_container_timeout": 15, "ansible_ssh_args": "-o ControlMaster=no -o ControlPath=none"}
    network = node.shell(f"pct set 200 --onboot 0 && grep ^net0 {CONFIG}")
    options |= {"gpu_container_network": "ip=10.78.0.20/24,tag=20", "gpu_container_allow_restart": True}
    run = node.play("provision", "--limit=llm1", **options)
    assert "given its earlier network again" in run.stdout
    assert node.shell(f"grep ^net0 {CONFIG}") == network
    assert "Its own addresses are: 10.78.0.20" in run.stdout
    assert "add your public key to gpu_container_ssh_keys" in run.stdout


def a_kernel_parameter_switches_the_pins_off_for_one_boot(node):
    node.shell("pct shutdown 200")
    switch = "sed -i '/^\\s*linux\\s/s/{}/{}/' /boot/grub/grub.cfg"
    node.shell(switch.format("$", " gpufleet.pins=off"))
    node.reboot()
    assert node.claimed_by_nvidia() == NODE_0_GPUS + NODE_1_GPUS
    node.shell(switch.format(" gpufleet.pins=off", ""))
    node.reboot()
    assert node.claimed_by_nvidia() == NODE_1_GPUS


def absent_undoes_it_for_good(node):
    run = node.play("provision", "--limit=pve1", gpu_host_state="absent", gpu_host_allow_reboot=True)
    assert run.returncode == 0
    assert node.claimed_by_nvidia() == NODE_0_GPUS + NODE_1_GPUS
    assert node.drivers(list(SECOND_FUNCTIONS.values())) == {"virtio-pci"}
    assert "iommu.strict" not in node.shell("cat /proc/cmdline")
    assert set(node.shell("cat /sys/bus/pci/devices/*/driver_override").split()) == {"(null)"}
    assert node.shell("find /etc/initramfs-tools /etc/default /etc/modules-load.d -name '*gpufleet*'") == ""
    assert "gpufleet-gpus.service stays for" in run.stdout


def test_a_nodes_life(node):
    the_container_serves_on_its_own_gpus(node)
    it_has_the_nodes_libraries_and_its_numa_node(node)
    the_template_was_downloaded_and_models_stay_off_the_root_disk(node)
    two_gpus_behind_the_iommu_use_no_peer_to_peer_transfer(node)
    the_container_does_not_start_once_its_node_leads_to_another_card(node)
    a_reboot_keeps_the_bindings_and_the_container_follows_its_cards(node)
    a_serving_container_restarts_only_with_consent_and_is_then_verified(node)
    less_memory_is_not_given_to_a_serving_container(node)
    a_change_with_which_it_cannot_start_is_taken_back(node)
    lines_from_an_older_guide_are_converted(node)
    a_container_that_cannot_be_entered_names_the_cure(node)
    a_kernel_parameter_switches_the_pins_off_for_one_boot(node)
    absent_undoes_it_for_good(node)
