# SPDX-License-Identifier: GPL-3.0-or-later
"""A container that could start before can start afterwards, and one that serves is not hurt without consent."""

from __future__ import annotations

import subprocess

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Failure
from ansible_collections.gpufleet.inference.plugins.module_utils._proxmox.changes import Mount
from containers import CONFIG, EXISTING, MODELS, SERVING, SNAPSHOT, apply, assert_refused, current
from fake_node import NODE_0

pytestmark = pytest.mark.usefixtures("proxmox")

NODE_LINES = [
    f"lxc.mount.entry: /dev/{name} dev/{name} none bind,optional,create=file"
    for name in ("nvidia0", "nvidia4", "nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")
]
OTHER_LINES = [
    "lxc.cgroup2.devices.allow: c 195:* rwm",
    "lxc.mount.entry: /dev/nvidia-caps dev/nvidia-caps none bind,optional,create=dir",
    "lxc.mount.entry: /dev/nvidia-modeset dev/nvidia-modeset none bind,optional,create=file",
]


def running(node, text):
    node.write(CONFIG, text)
    subprocess.run(["pct", "start", "200"], check=True)
    return node.read(CONFIG)


def is_running(node):
    return (node.root / "pid-200").exists()


def lines(*entries):
    return "".join(f"{entry}\n" for entry in entries)


@pytest.mark.parametrize(
    "superseded",
    [
        NODE_LINES,
        ["lxc.mount.entry = /lxc/200/devices/nvidia4 /dev//nvidia4 none bind,create=file"],
        ["lxc.hook.mount: /usr/share/lxc/hooks/nvidia"],
    ],
)
def test_a_container_from_an_older_guide_is_converted_and_comes_back(node, superseded):
    running(node, EXISTING + lines(*superseded, *OTHER_LINES))
    diff = apply(node, check=True)["diff"]
    assert superseded[0].split()[-1] in diff["before"]
    assert "dev/nvidia4 none" not in diff["after"] and "hooks/nvidia" not in diff["after"]

    result = apply(node)
    assert result["restart"] and is_running(node)
    assert [line for line in node.read(CONFIG).splitlines() if "none" in line or "allow" in line] == OTHER_LINES
    assert any("c 195:* rwm" in warning for warning in result["warnings"])
    assert not apply(node)["changed"]


def test_a_container_that_release_0_1_0_left_unable_to_start_is_repaired(node):
    apply(node)
    subprocess.run(["pct", "shutdown", "200"], check=True)
    node.write(CONFIG, node.read(CONFIG) + lines(*NODE_LINES))
    assert subprocess.run(["pct", "start", "200"], check=False).returncode
    apply(node)
    assert is_running(node)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("lxc.hook.autodev: sh -c 'mknod ${LXC_ROOTFS_MOUNT}/dev/nvidiactl c 195 255'", "makes NVIDIA's device nodes"),
        ("lxc.mount.entry: /dev dev none rbind", "makes NVIDIA's device nodes"),
        ("dev1: /dev/nvidia-modeset", "the node has no /dev/nvidia-modeset"),
        ("mp5: /tank/gone,mp=/gone", "the node has no /tank/gone"),
    ],
)
def test_what_would_keep_it_from_starting_is_refused_before_any_write(node, line, reason):
    node.write(CONFIG, EXISTING + lines(line))
    node.write("pid-200", "77")
    for check in (True, False):
        assert_refused(node, reason, check=check)


def test_a_replicated_container_takes_its_mounts(node):
    node.write("etc/pve/replication.cfg", "local: 200-0\n\ttarget pve2\n")
    running(node, EXISTING)
    apply(node, mounts=[MODELS])
    assert current(node).current["mp2"] == "/tank/models,mp=/models,ro=1,replicate=0"


def test_mounts_written_by_release_0_1_0_restart_nothing(node):
    apply(node, mounts=[MODELS])
    node.write(CONFIG, node.read(CONFIG).replace("ro=1,replicate=0", "ro=1"))
    assert not apply(node, mounts=[MODELS])["changed"]


@pytest.mark.parametrize(("network", "reason"), [("vlan=20", "no property vlan"), ("tag=5000", "from 1 to 4094")])
def test_a_network_that_proxmox_would_reject_is_refused(node, network, reason):
    running(node, EXISTING)
    assert_refused(node, reason, network=network)


def fail_pct(node, command, times=1):
    """Makes pct fail the first `times` that it is called for `command`, except for a look inside."""
    count = node.root / "failures"
    count.write_text("")
    header, rest = (node.bin / "pct").read_text().split("\n", 1)
    guard = f'case "$*" in {command}) if [ $(wc -l <{count}) -lt {times} ]; then echo >>{count}; exit 1; fi ;; esac'
    (node.bin / "pct").write_text(f"{header}\n{guard}\n{rest}")


@pytest.mark.parametrize("command", ["set*", "exec*' sh apply '*", "reboot*", "exec*'systemctl start'*"])
def test_any_failed_step_leaves_a_running_container_as_it_was(node, command):
    before = running(node, EXISTING + lines(*NODE_LINES, "lxc.prlimit.memlock: 64") + SNAPSHOT)
    node.write("inside", SERVING)
    node.write("sys/fs/cgroup/lxc/200/memory.max", "4096M")
    fail_pct(node, command)
    with pytest.raises(Failure, match="as it was"):
        apply(node, memory=2048, network="ip=192.0.2.20/24", mounts=[MODELS], allow_restart=True)
    assert node.read(CONFIG) == before
    assert is_running(node)
    if "systemctl" not in command:
        assert node.read("sys/fs/cgroup/lxc/200/memory.max") == "4096M"
    assert apply(node, allow_restart=True)["restart"]


def test_a_container_that_does_not_come_up_with_the_change_is_started_without_it(node):
    before = running(node, EXISTING)
    start = f"! grep -q cpuset {node.root}/{CONFIG} && echo $$ >{node.root}/pid-$2"
    node.program("lxc-start", start, logged=False)
    with pytest.raises(Failure, match=r"(?s)startup for container '200' failed.*as it was"):
        apply(node)
    assert node.read(CONFIG) == before
    assert is_running(node)


@pytest.mark.parametrize("command", ["set*", "start*", "exec*"])
def test_any_failed_step_leaves_a_stopped_container_as_it_was(node, command):
    node.write(CONFIG, EXISTING + lines(*NODE_LINES))
    fail_pct(node, command)
    with pytest.raises(Failure):
        apply(node)
    assert node.read(CONFIG) == EXISTING + lines(*NODE_LINES)
    assert not is_running(node)


def test_a_pct_set_that_fails_after_it_has_written_is_taken_back(node):
    before = running(node, EXISTING + lines(*NODE_LINES))
    node.write("sys/fs/cgroup/lxc/200/memory.max", "4096M")
    with pytest.raises(Failure, match=r"(?s)bridge 'vmbr9' does not exist.*as it was"):
        apply(node, memory=1024, network="bridge=vmbr9")
    assert (node.read(CONFIG), node.read("sys/fs/cgroup/lxc/200/memory.max")) == (before, "4096M")


def test_the_file_is_put_back_even_if_pct_goes_on_failing(node):
    before = running(node, EXISTING + lines(*NODE_LINES))
    fail_pct(node, "set*", times=9)
    with pytest.raises(Failure, match="Going back failed too"):
        apply(node, memory=1024)
    assert node.read(CONFIG) == before


def test_it_comes_back_without_a_pending_change_of_someone_else_that_breaks_its_start(node):
    running(node, EXISTING)
    subprocess.run(["pct", "set", "200", "--dev9", "/dev/null,uid=66"], check=True)
    before = node.read(CONFIG)
    start = f"! sed '/^\\[/,$d' {node.root}/{CONFIG} | grep -q uid=66 && echo $$ >{node.root}/pid-$2"
    node.program("lxc-start", start, logged=False)
    with pytest.raises(Failure, match="as it was"):
        apply(node)
    assert node.read(CONFIG) == before
    assert is_running(node)


def test_a_hook_that_only_mentions_a_node_is_left_alone(node):
    running(node, EXISTING + lines("lxc.hook.autodev: sh -c 'chmod 666 /dev/nvidiactl'"))
    assert apply(node)["restart"]


def test_going_back_keeps_what_others_changed_meanwhile(node):
    running(node, EXISTING + SNAPSHOT)
    subprocess.run(["pct", "set", "200", "--dev9", "/dev/null"], check=True)
    node.program("lxc-stop", f"sed -i 's/^unprivileged: 1/tags: theirs\\n&/' {node.root}/{CONFIG}; exit 1")
    with pytest.raises(Failure):
        apply(node)
    after = current(node)
    node.write(CONFIG, EXISTING)
    assert after.current == {**current(node).current, "tags": "theirs"}
    assert (after.raw, after.pending) == (current(node).raw, {"dev9": "/dev/null"})
    assert after.text.startswith("#notes%3A keep me\n") and after.text.endswith(SNAPSHOT)


def test_a_failure_to_go_back_is_said_plainly(node):
    running(node, EXISTING)
    node.program("lxc-start", "exit 1", logged=False)
    with pytest.raises(Failure, match="Going back failed too"):
        apply(node)


def test_a_run_that_is_killed_at_pct_set_has_not_locked_the_container_out(node):
    apply(node, gpus=NODE_0)
    header, rest = (node.bin / "pct").read_text().split("\n", 1)
    (node.bin / "pct").write_text(f'{header}\n[ "$1" != set ] || cp {node.root}/{CONFIG} {node.root}/midway\n{rest}')
    apply(node)
    assert "lxc.hook.pre-start" not in node.read("midway")


@pytest.mark.parametrize(
    ("change", "harm"),
    [({"memory": 512}, r"less memory \(512 MiB, from 800\)"), ({"network": "ip=192.0.2.21/24"}, "another network")],
)
def test_what_can_hurt_a_serving_container_needs_consent(node, change, harm):
    apply(node)
    node.write("inside", SERVING)
    for check in (True, False):
        assert_refused(node, f"{harm} at once, but is serving: sglang-qwen", check=check, **change)
    result = apply(node, allow_restart=True, **change)
    assert (len(result["disruptions"]), result["restart"]) == (1, False)


def test_a_refusal_names_all_that_the_consent_would_allow(node):
    apply(node)
    node.write("inside", SERVING)
    assert_refused(node, "must restart to take up dev.* and would get less memory", gpus=NODE_0, memory=512)


def test_an_idle_container_needs_no_consent(node):
    apply(node)
    assert apply(node, memory=512, network="ip=192.0.2.21/24")["changed"]


def warnings(node, **options):
    return "\n".join(apply(node, check=True, **options)["warnings"])


def test_a_writable_mount_that_the_container_cannot_write_to_is_pointed_out(node):
    writable = [Mount("/tank/models", "/models", read_only=False)]
    assert "chown 100000:100000 /tank/models" in warnings(node, mounts=writable)
    assert not warnings(node, mounts=[MODELS])
    node.write(CONFIG, EXISTING + "lxc.idmap: u 0 200000 65536\n")
    assert "chown 200000:200000" in warnings(node, mounts=writable)
    (node.root / "tank/models").chmod(0o777)
    assert "chown" not in warnings(node, mounts=writable)


def test_file_systems_below_a_mount_are_pointed_out_until_they_are_listed(node):
    node.write("tank/models/kimi k2/x", "")
    points = ("/", "/tank/models", r"/tank/models/kimi\040k2", "/tank/models-old")
    node.write("proc/self/mountinfo", "".join(f"1 1 0:1 / {point} rw - zfs tank rw\n" for point in points))
    assert "container 200: /tank/models/kimi k2 will look empty below /models" in warnings(node, mounts=[MODELS])
    assert not apply(node, mounts=[Mount("/tank/models/kimi k2", "/models/kimi k2"), MODELS])["warnings"]
    assert current(node).bind_sources()[1:] == ["/tank/models", "/tank/models/kimi k2"]


def test_an_existing_container_is_told_what_it_loses(node):
    node.write(CONFIG, EXISTING)
    assert "can no longer snapshot or migrate" in warnings(node)
    apply(node)
    assert not warnings(node)
    node.write("etc/pve/ha/resources.cfg", "ct: 200\n\tstate started\n")
    assert "shutdown_policy=migrate" in warnings(node)
