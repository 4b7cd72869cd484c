# SPDX-License-Identifier: GPL-3.0-or-later
"""A QEMU guest with an emulated IOMMU, two NUMA nodes and eight identical display cards, as a stand-in Proxmox node."""

from __future__ import annotations

import hashlib
import json
import os
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parent
STATE = SOURCE.parents[1] / "build/guest"
SSH_CONFIG = STATE / "ssh_config"
CONTAINER_ADDRESS = "10.78.0.20"

NODE_0_GPUS = [f"0000:{bus}:00.0" for bus in ("41", "42", "43", "44")]
# The last two sit behind a switch without ACS, so they share an IOMMU group.
NODE_1_GPUS = [f"0000:{bus}:00.0" for bus in ("81", "82", "85", "86")]
# Like a card's audio function, these have a host driver of their own.
SECOND_FUNCTIONS = {0: "0000:41:00.1", 1: "0000:81:00.1"}

_BOOT_TIMEOUT = 900
_IMAGE_INPUTS = ("build-image", "driver/*", "overlay/**/*")


def build() -> None:
    """build the disk image, unless it is up to date"""
    files = [path for pattern in _IMAGE_INPUTS for path in sorted(SOURCE.glob(pattern)) if path.is_file()]
    inputs = [(str(path), path.read_bytes()) for path in files if path.suffix != ".pyc"]
    digest = hashlib.sha256(repr(inputs).encode()).hexdigest()
    stamp = STATE / "built"
    if stamp.exists() and stamp.read_text() == digest:
        return
    down()
    STATE.mkdir(parents=True, exist_ok=True)
    stamp.unlink(missing_ok=True)
    subprocess.run([SOURCE / "build-image", STATE], check=True)
    stamp.write_text(digest)


def up() -> None:
    """boot a fresh guest, in place of any that runs"""
    down()
    build()
    subprocess.run(["qemu-img", "create", "-qf", "qcow2", "-b", "base.raw", "-F", "raw", "disk"], cwd=STATE, check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    SSH_CONFIG.write_text(_ssh_config(port))
    (STATE / "known_hosts").unlink(missing_ok=True)
    subprocess.run(_qemu_command(port), cwd=STATE, check=True)
    deadline = time.monotonic() + _BOOT_TIMEOUT
    knock = ["ssh", "-F", str(SSH_CONFIG), "-o", "ConnectTimeout=10", "pve1", "true"]
    while subprocess.run(knock, capture_output=True, check=False).returncode:
        if time.monotonic() > deadline:
            raise SystemExit(f"The guest did not boot; see {STATE / 'console.log'}")
        time.sleep(1)


def down() -> None:
    """stop the guest"""
    try:
        monitor("quit")
    except (FileNotFoundError, ConnectionError):
        return


def destroy() -> None:
    """stop the guest and delete its files"""
    down()
    if STATE.exists():
        shutil.rmtree(STATE)


def monitor(command: str) -> str:
    """Run a command of QEMU's monitor, such as `savevm NAME`, `loadvm NAME`, `stop` or `cont`."""
    # Through the folder's descriptor, because a socket's path must be short and a checkout's need not be.
    folder = os.open(STATE, os.O_RDONLY)
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(f"/proc/self/fd/{folder}/monitor")
            requests = [
                {"execute": "qmp_capabilities"},
                {"execute": "human-monitor-command", "arguments": {"command-line": command}, "id": "ours"},
            ]
            connection.sendall("".join(map(json.dumps, requests)).encode())
            # After `quit`, reading to the end waits until QEMU has gone.
            replies = map(json.loads, connection.makefile())
            return next((reply["return"] for reply in replies if reply.get("id") == "ours" and command != "quit"), "")
    finally:
        os.close(folder)


def ssh_command(*command: str) -> list[str]:
    return ["ssh", "-F", str(SSH_CONFIG), "pve1", *command]


def _ssh_config(port: int) -> str:
    # The container's host key is checked, since the role gpu_container is to make it known.
    return f"""\
Host pve1
    HostName 127.0.0.1
    Port {port}
    StrictHostKeyChecking no
    UserKnownHostsFile /dev/null
Host llm1 {CONTAINER_ADDRESS}
    HostName {CONTAINER_ADDRESS}
    ProxyJump pve1
    StrictHostKeyChecking yes
    UserKnownHostsFile "{STATE}/known_hosts"
Host *
    User root
    IdentityFile "{STATE}/key"
    IdentitiesOnly yes
    BatchMode yes
    KexAlgorithms curve25519-sha256
    ConnectTimeout 120
    LogLevel ERROR
"""


def _qemu_command(port: int) -> list[str]:
    # Software emulation, so that it runs the same inside other virtual machines.
    command = f"""qemu-system-x86_64 -machine q35,kernel-irqchip=split -accel tcg -cpu qemu64 -smp 2,sockets=2 -m 3G
        -nodefaults -display none -serial file:console.log -qmp unix:monitor,server=on,wait=off -daemonize
        -device intel-iommu,intremap=on,caching-mode=on
        -drive file=disk,format=qcow2,if=none,id=disk,cache=unsafe
        -device virtio-blk-pci,drive=disk,bus=pcie.0,addr=2,bootindex=0
        -netdev user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22
        -device virtio-net-pci,netdev=net,bus=pcie.0,addr=3,romfile="""
    for node, ports in ((0, 4), (1, 3)):
        command += f""" -object memory-backend-ram,id=ram{node},size=1536M
            -numa node,nodeid={node},cpus={node},memdev=ram{node}
            -device pxb-pcie,id=node{node},bus_nr={0x40 * (node + 1)},numa_node={node},bus=pcie.0,addr={8 + node}"""
        for slot in range(ports):
            command += f" -device pcie-root-port,id=port{node}{slot},bus=node{node},chassis=1{node}{slot},addr={slot}"
    command += " -device x3130-upstream,id=switch,bus=port12"
    for slot in range(2):
        command += (
            f" -device xio3130-downstream,id=leaf{slot},bus=switch,chassis={slot + 1},addr=0.{slot},multifunction=on"
        )
    for bus in ("port00", "port01", "port02", "port03", "port10", "port11", "leaf0", "leaf1"):
        command += f" -device bochs-display,bus={bus},addr=0.0,multifunction=on,vgamem=4M,romfile="
    for bus in ("port00", "port10"):
        command += f" -device virtio-rng-pci,bus={bus},addr=0.1"
    return shlex.split(command)
