# SPDX-License-Identifier: GPL-3.0-or-later
"""The lab's private network: a bridge in its own namespace, with no route out except through a web proxy."""

from __future__ import annotations

import shutil
import socket
from pathlib import Path

from . import cgroups
from .layout import HOSTS, NAME, SOCKETS, SSH_CONFIG, SSH_KEY, STATE, lock
from .processes import run

SUBNET = "10.77.0"
BRIDGE = "br0"
GATEWAY = f"{SUBNET}.1"
_PROXY_PORT = 3128
PROXY = f"http://{GATEWAY}:{_PROXY_PORT}"
_NAMESPACE = Path("/run/netns") / NAME
ENTER = ["nsenter", f"--net={_NAMESPACE}"]  # `ip netns exec` would replace /sys, and the cgroups with it


def up() -> None:
    with lock("network"):
        SOCKETS.mkdir(mode=0o700, exist_ok=True)
        if not _NAMESPACE.exists():
            run("ip", "netns", "add", NAME)
            run("ip", "-n", NAME, "link", "set", "lo", "up")
            # A fixed hardware address: otherwise it changes as hosts come and go, and the others' ARP caches go stale.
            run("ip", "-n", NAME, "link", "add", BRIDGE, "address", "02:00:0a:4d:00:01", "up", "type", "bridge")
            run("ip", "-n", NAME, "address", "add", f"{GATEWAY}/24", "dev", BRIDGE)
        if not cgroups.populated("proxy"):
            _start_proxy()
        if not SSH_CONFIG.exists():
            _configure_ssh()


def down() -> None:
    """Remove the network. The proxy ends with the lab's cgroup."""
    if _NAMESPACE.exists():
        run("ip", "netns", "delete", NAME)
    shutil.rmtree(SOCKETS, ignore_errors=True)


def _start_proxy() -> None:
    """tinyproxy runs outside; a Unix socket carries its connections across the namespace boundary."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config, log, relay = STATE / "tinyproxy.conf", STATE / "proxy.log", SOCKETS / "proxy"
    config.write_text(f"Listen 127.0.0.1\nPort {port}\nConnectPort 443\nTimeout 600\nLogLevel Warning\n")
    inside = f"TCP-LISTEN:{_PROXY_PORT},bind={GATEWAY},fork,reuseaddr,backlog=64"
    cgroups.spawn("proxy", ["tinyproxy", "-d", "-c", config], log)
    cgroups.spawn("proxy", ["socat", f"UNIX-LISTEN:{relay},fork,unlink-early", f"TCP:127.0.0.1:{port}"], log)
    cgroups.spawn("proxy", [*ENTER, "socat", inside, f"UNIX-CONNECT:{relay}"], log)


def _configure_ssh() -> None:
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", SSH_KEY)
    SSH_CONFIG.write_text(f"""\
Include "{HOSTS}/*/ssh_config"
Host *
    User root
    IdentityFile "{SSH_KEY}"
    IdentitiesOnly yes
    BatchMode yes
    StrictHostKeyChecking no
    UserKnownHostsFile /dev/null
    LogLevel ERROR
    ControlMaster auto
    ControlPersist 60
    ControlPath {SOCKETS}/ssh-%h
""")
