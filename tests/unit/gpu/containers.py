# SPDX-License-Identifier: GPL-3.0-or-later
"""What the tests of pve_container share."""

from __future__ import annotations

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._host import guest_config as config
from ansible_collections.gpufleet.inference.plugins.module_utils._proxmox.changes import Mount
from ansible_collections.gpufleet.inference.plugins.module_utils._proxmox.container import converge
from ansible_collections.gpufleet.inference.plugins.module_utils._proxmox.request import Request

CONFIG = "etc/pve/lxc/200.conf"
MODELS = Mount("/tank/models", "/models")
EXISTING = """\
#notes%3A keep me
dev0: /dev/null,gid=44
features: keyctl=1
memory: 4096
mp0: local-lvm:vm-200-disk-1,mp=/data,size=8G
net0: name=eth0,bridge=vmbr0,hwaddr=BC:24:11:00:00:01,ip=dhcp,type=veth
unprivileged: 1
lxc.environment: TOKEN=hunter2
lxc.hook.pre-start: /usr/local/bin/theirs
"""
SNAPSHOT = "\n[before]\nmemory: 256\nlxc.prlimit.memlock: 64\n"
SERVING = "service sglang-qwen.a.service loaded active running\n"


def apply(node, check=False, **options):
    return converge(Request(**{"vmid": 200, "gpus": {"numa_node": 1}, **options}), check_mode=check, root=node.root)


def current(node):
    return config.parse(node.read(CONFIG))


def assert_refused(node, reason, **options):
    before = node.snapshot()
    with pytest.raises(Refused, match=reason):
        apply(node, **options)
    assert node.snapshot() == before
