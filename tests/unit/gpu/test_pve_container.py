# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import fcntl
import subprocess

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Failure
from ansible_collections.gpufleet.inference.plugins.module_utils._host import guest_config as config
from ansible_collections.gpufleet.inference.plugins.module_utils._proxmox import node as proxmox_node
from ansible_collections.gpufleet.inference.plugins.module_utils._proxmox.changes import GUARD, Mount
from containers import CONFIG, EXISTING, MODELS, SNAPSHOT, apply, assert_refused, current
from fake_node import NODE_0, NODE_1

pytestmark = pytest.mark.usefixtures("proxmox")


def test_a_new_container(node):
    node.write("root/.ssh/authorized_keys", "ssh-ed25519 AAAAoperator\n")
    before = node.snapshot()
    predicted = apply(node, check=True, mounts=[MODELS])
    assert node.snapshot() == before
    assert (predicted["created"], predicted["running"]) == (True, False)
    assert "dev3: /dev/nvidia7,mode=0666" in predicted["diff"]["after"]

    assert apply(node, mounts=[MODELS])["devices"] == {gpu: f"/dev/nvidia{4 + n}" for n, gpu in enumerate(NODE_1)}
    assert "debian-13-standard" in node.commands()[0]
    assert node.read("var/lib/lxc/200/rootfs/root/.ssh/authorized_keys") == "ssh-ed25519 AAAAoperator\n"
    assert {
        "unprivileged": "1",
        "onboot": "1",
        "memory": "800",
        "mp1": "/var/lib/gpufleet-node/driver,mp=/opt/nvidia-driver,ro=1,replicate=0",
        "mp2": "/tank/models,mp=/models,ro=1,replicate=0",
    }.items() <= current(node).current.items()
    assert dict(current(node).raw) == {
        "lxc.hook.pre-start": f"{GUARD} check {' '.join(NODE_1)}",
        "lxc.prlimit.memlock": "unlimited",
        "lxc.cgroup2.cpuset.cpus": "96-191",
        "lxc.cgroup2.cpuset.mems": "1",
    }
    created = node.snapshot()
    assert not apply(node, mounts=[MODELS])["changed"]
    assert not apply(node)["changed"]
    assert node.snapshot() == created


def test_an_existing_container_keeps_what_is_not_ours(node):
    node.write(CONFIG, EXISTING + SNAPSHOT)
    result = apply(node, gpus=["81:00"], memory=4096, network="ip=192.0.2.20/24")
    (sent,) = [command.split() for command in node.commands() if command.startswith("pct set")]
    assert sent[3::2] == ["--dev1", "--dev2", "--dev3", "--dev4", "--mp1", "--net0", "--features", "--digest"]
    assert {line.partition(":")[0] for line in set(EXISTING.splitlines()) - set(node.read(CONFIG).splitlines())} == {
        "features",
        "net0",
    }
    assert "hwaddr=BC:24:11:00:00:01,ip=192.0.2.20/24" in current(node).current["net0"]
    assert current(node).current["features"] == "keyctl=1,nesting=1"
    assert node.read(CONFIG).endswith(SNAPSHOT)
    assert "hunter2" not in str(result)


def test_a_network_as_people_write_it_is_sent_as_proxmox_stores_it(node):
    node.write(CONFIG, EXISTING)
    result = apply(node, check=True, network="ip6=2001:db8::20/64, gw6=2001:db8::1, firewall=on\r\n")
    assert "ip=dhcp,type=veth,ip6=2001:db8::20/64,gw6=2001:db8::1,firewall=1\n" in result["diff"]["after"]


def test_a_serving_container_restarts_only_with_consent(node):
    apply(node)
    node.write("inside", "service sglang-qwen.a.service loaded active running\n")
    assert not apply(node, memory=900)["restart"]
    for check in (True, False):
        assert_refused(node, "must restart .* serving: sglang-qwen.a.service", gpus=NODE_1[:2], check=check)
    before = node.snapshot()
    assert "# restart for dev2, dev3" in apply(node, gpus=NODE_1[:2], allow_restart=True, check=True)["diff"]["after"]
    assert node.snapshot() == before
    assert apply(node, gpus=NODE_1[:2], allow_restart=True)["services"] == ["sglang-qwen.a.service"]
    assert node.commands()[-1].startswith("pct reboot 200")
    assert ("dev2" in current(node).current, current(node).pending) == (False, {})


def test_any_process_on_a_gpu_counts_as_serving(node):
    apply(node)
    node.hold(NODE_1[0], "ollama", "/lxc/200/ns")
    assert_refused(node, "serving: ollama", gpus=NODE_0)


def test_a_restart_for_raw_keys_is_still_owed_after_a_failed_run(node):
    apply(node, pin_numa=False)
    stop = (node.bin / "lxc-stop").read_text()
    node.program("lxc-stop", "exit 1")
    with pytest.raises(Failure, match="pct reboot"):
        apply(node)
    (node.bin / "lxc-stop").write_text(stop)
    assert apply(node)["restart_reasons"] == ["lxc.cgroup2.cpuset.cpus", "lxc.cgroup2.cpuset.mems"]
    assert not apply(node)["changed"]


def test_pending_changes_are_understood(node):
    apply(node, gpus=["81:00"])
    subprocess.run(["pct", "set", "200", "--dev4", "/dev/null", "--delete", "dev0"], check=True)
    result = apply(node, gpus=["81:00", "a1:00"])
    assert result["warnings"] == ["container 200: starting it also applies the pending changes of dev4"]
    settings = current(node).current
    assert [settings[key].split(",")[0] for key in ("dev0", "dev4", "dev5")] == [
        "/dev/nvidia4",
        "/dev/null",
        "/dev/nvidia5",
    ]


def test_a_pending_change_of_someone_else_restarts_nothing(node):
    apply(node)
    subprocess.run(["pct", "set", "200", "--dev9", "/dev/null"], check=True)
    assert not apply(node)["changed"]


@pytest.mark.parametrize(
    ("extra", "options", "reason"),
    [
        ("lock: backup\n", {}, r"locked \(backup\)"),
        ("template: 1\n", {}, "is a template"),
        ("protection: 1\n", {}, "protection"),
        ("unprivileged: 0\nlxc.hook.mount: /usr/share/lxc/hooks/nvidia\n", {}, "fails in a privileged container"),
        ("", {"mounts": [Mount("/tank/models", "/data/")]}, "volume local-lvm:vm-200-disk-1 .* never replaced"),
        ("", {"mounts": [Mount("/tank/absent", "/models")]}, "not a folder on the node"),
        ("", {"mounts": [Mount("/etc/pve/lxc", "/models")]}, "symbolic link"),
        ("", {"mounts": [Mount("/tank/models", "/models,ro=0")]}, "absolute paths"),
        ("", {"mounts": [MODELS, MODELS]}, "more than one mount"),
        ("", {"gpus": []}, "names no GPU"),
        ("", {"vmid": 99}, "vmid must be"),
        ("", {"memory": 8}, "MiB"),
        ("", {"network": "dhcp"}, "network must be like"),
        ("", {"network": "ip=192.0.2.20"}, "ip=192.0.2.20 must be like 192.0.2.20/24"),
        ("", {"network": "ip=2001:db8::20/64"}, "IPv6 goes in ip6"),
        ("", {"network": "ip6=2001:db8::20/64,gw=2001:db8::1"}, "IPv6 goes in gw6"),
        ("", {"network": "ip6=[2001:db8::20]/64"}, "must be like 2001:db8::20/64"),
        ("", {"network": "ip=192.0.2.20/24,ip=192.0.2.21/24"}, "each key once"),
        ("", {"rootfs": "local-lvm:vm-100-disk-0"}, "rootfs must be STORAGE:GIB"),
        ("", {"rootfs": "/tank/models"}, "rootfs must be STORAGE:GIB"),
        ("", {"timeout": 0}, "timeout is in seconds"),
        ("", {"ssh_keys": ["~/.ssh/id_ed25519.pub"]}, "one public key"),
    ],
)
def test_refusals(node, extra, options, reason):
    node.write(CONFIG, EXISTING + extra)
    assert_refused(node, reason, **options)


@pytest.mark.parametrize(("path", "reason"), [("pve1/qemu-server", "a VM"), ("pve2/lxc", "a container on node pve2")])
def test_an_id_that_is_taken(node, path, reason):
    node.write(f"etc/pve/nodes/{path}/200.conf", "")
    assert_refused(node, reason)


@pytest.mark.parametrize("missing", [f"proc/driver/nvidia/gpus/{NODE_1[1]}/information", "dev/nvidia-uvm", GUARD[1:]])
def test_a_node_that_is_not_ready_is_refused_but_can_be_previewed(node, missing):
    (node.root / missing).unlink()
    assert_refused(node, "Run the role gpu_host")
    assert "not checked" in apply(node, check=True)["warnings"][0]


def test_a_raw_edit_yields_to_other_writers(node, monkeypatch):
    node.write(CONFIG, EXISTING)
    container = proxmox_node.Container(node.root, 200)

    def change(text):
        return f"{text}lxc.prlimit.memlock: unlimited\n"

    with pytest.raises(Failure, match="someone else changed"):
        container.edit(change, "0" * 40)
    monkeypatch.setattr(proxmox_node, "_LOCK_WAIT", 0)
    with (node.root / "run/lock/lxc/pve-config-200.lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(Failure, match="could not lock"):
            container.edit(change, current(node).digest)
    assert node.read(CONFIG) == EXISTING


def test_a_raw_edit_changes_only_the_main_section():
    pending = "\n[pve:pending]\ndelete: dev0\n"
    text = EXISTING + "lxc.prlimit.memlock = 64\n" + pending + SNAPSHOT
    edited = config.replace_raw(text, [("lxc.prlimit.memlock", "64")], [("lxc.prlimit.memlock", "unlimited")])
    assert edited == EXISTING + "lxc.prlimit.memlock: unlimited\n" + pending + SNAPSHOT


@pytest.mark.parametrize(
    ("number", "settings", "raw", "superseded", "warnings"),
    [(1, 16, 15, 2, 3), (2, 17, 0, 0, 1), (3, 0, 10, 4, 2), (4, 0, 10, 1, 1), (5, 6, 3, 0, 2)],
)
def test_public_configurations_are_read_and_survive_an_edit(node, samples, number, settings, raw, superseded, warnings):
    (path,) = samples.glob(f"proxmox/0{number}-*.conf")
    original = config.parse(path.read_text())
    assert (len(original.current), len(original.raw)) == (settings, raw)
    for device in ("dri/card0", "dri/renderD128", "nvidia-caps/nvidia-cap1", "nvidia-caps/nvidia-cap2"):
        node.link(f"dev/{device}", "/dev/null")
    for folder in original.bind_sources():
        node.write(f"{folder[1:]}/x", "")
    node.write(CONFIG, "unprivileged: 1\n" + path.read_text())
    assert len(apply(node, gpus=NODE_0[:1])["warnings"]) == warnings
    edited = current(node)
    gone = [line for line in original.raw if line not in edited.raw]
    assert len(gone) == superseded and all("nvidia" in value for _key, value in gone)
    assert edited.raw[: raw - superseded] == [line for line in original.raw if line not in gone]
    assert all(edited.current[key] in (value, f"{value},mode=0666") for key, value in original.current.items())
    assert not apply(node, gpus=NODE_0[:1])["changed"]
