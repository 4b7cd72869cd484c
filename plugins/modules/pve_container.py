#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: pve_container
short_description: Give a Proxmox container its GPUs
version_added: 0.1.0
description:
  - Creates an unprivileged container or takes an existing one, and leaves it running with its GPUs, the node's driver
    libraries, unlimited locked memory, ssh and Python.
  - Sends only the keys that change. Other devices and mounts, MAC addresses, snapshots and the description survive.
    It never destroys a container or a volume.
  - Replaces the raw lines with which older guides make NVIDIA's device nodes.
  - If any step fails, the configuration is put back, and a container that was running runs again.
  - Adds a start hook that keeps the container from starting if its device nodes lead to other cards than O(gpus).
  - Runs as root on the node, after the role C(gpufleet.inference.gpu_host).
author: gpufleet.inference contributors (@gpufleet)
requirements:
  - Proxmox VE 8.2 or later
  - A Debian or Ubuntu container with systemd
extends_documentation_fragment: gpufleet.inference._attributes
attributes:
  check_mode:
    support: full
    details: On a node that C(gpu_host) has not prepared yet, it warns and reports a change.
  diff_mode: {support: full}
options:
  vmid: {description: The container's id., type: int, required: true}
  gpus:
    description:
      - Exactly the GPUs that the container has; a C(devN) key for any other C(/dev/nvidiaN) is removed.
      - Either a list of quoted PCI addresses, or a mapping with C(numa_node) and an optional C(vendor).
    type: raw
    required: true
  mounts:
    description: Folders of the node to mount, such as the models. Mounts that are not listed stay.
    type: list
    elements: dict
    default: []
    suboptions:
      source: {description: The folder on the node., type: str, required: true}
      path: {description: Where it appears in the container., type: str, required: true}
      read_only: {description: Whether the container may only read it., type: bool, default: true}
  planned_folders:
    description: Folders of the node that the same run makes earlier. Check mode accepts their mounts before they exist.
    type: list
    elements: str
    default: []
    version_added: 0.2.0
  memory:
    description:
      - The memory limit in MiB.
      - If omitted, a new container gets 80% of the memory of its GPUs' NUMA nodes and an existing one keeps its own.
    type: int
  network:
    description:
      - Properties of C(net0), such as V(ip=192.0.2.20/24,gw=192.0.2.1). Those not named stay as they are.
      - IPv6 goes in C(ip6) and C(gw6). A new container starts from V(name=eth0,bridge=vmbr0,ip=dhcp).
    type: str
  onboot:
    description: Whether it starts with the node. If omitted, a new container does and an existing one is left alone.
    type: bool
  pin_numa:
    description: Confine the container to the CPUs and memory of its GPUs' NUMA nodes. If false, its cpuset stays.
    type: bool
    default: true
  hostname: {description: The host name of a new container., type: str}
  template:
    description:
      - The template of a new container, as V(STORAGE:vztmpl/FILE). It is downloaded if the node lacks it.
      - The default is the newest standard template of Debian 12 or 13 that the node's Proxmox can set up.
    type: str
  rootfs:
    description: A new container's disk, as V(STORAGE:GIB). The default is 64 GiB on the only storage for containers.
    type: str
  models_disk:
    description:
      - A volume of a new container for the models that it downloads, as V(STORAGE:GIB), or V(none).
      - By default it is half of what is free on the storage of O(rootfs), up to 2 TiB, if that is more than 64 GiB
        and the storage is thinly provisioned.
    type: str
    version_added: 0.2.0
  ssh_keys:
    description: Public keys to authorize for root. Without any, a new container gets those of the node's root.
    type: list
    elements: str
    default: []
  allow_restart:
    description:
      - Allow a restart, less memory or another network while it runs an C(sglang*) service or has a GPU open.
      - Without it, such a change is refused before anything is written, in check mode too.
    type: bool
    default: false
  timeout: {description: "Seconds to wait for a shutdown, and again for a start.", type: int, default: 600}
seealso:
  - module: gpufleet.inference.gpu_binding
"""

EXAMPLES = r"""
- name: A container on the GPUs of NUMA node 0
  gpufleet.inference.pve_container:
    vmid: 200
    hostname: llm1
    gpus: {numa_node: 0}
    network: ip=192.0.2.20/24,gw=192.0.2.1
    mounts:
      - {source: /tank/models, path: /models}
"""

RETURN = r"""
devices:
  description: The device node of each GPU, by address.
  returned: success
  type: dict
  sample: {"0000:41:00.0": /dev/nvidia0}
created: {description: Whether the container is new., returned: success, type: bool}
running: {description: Whether it runs. False only in check mode., returned: success, type: bool}
restart: {description: "Whether it was restarted, or in check mode would be.", returned: success, type: bool}
restart_reasons: {description: The keys that need the restart., returned: success, type: list, elements: str}
disruptions:
  description: The changes that acted on the running container at once and may have hurt its services.
  returned: success
  type: list
  elements: str
  sample: [another network]
replaced_network: {description: "The earlier value of C(net0), if that was changed.", returned: success, type: str}
addresses: {description: "Its IP addresses, including one from DHCP.", returned: success, type: list, elements: str}
services:
  description: The C(sglang*) units that were running. After a restart they have been started again.
  returned: success
  type: list
  elements: str
host_keys: {description: Its public ssh host keys., returned: success, type: list, elements: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._errors import about
from ..module_utils._module import exit_with
from ..module_utils._proxmox.changes import Mount
from ..module_utils._proxmox.container import converge
from ..module_utils._proxmox.request import Request

_MOUNT = {
    "source": {"type": "str", "required": True},
    "path": {"type": "str", "required": True},
    "read_only": {"type": "bool", "default": True},
}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "vmid": {"type": "int", "required": True},
            "gpus": {"type": "raw", "required": True},
            "mounts": {"type": "list", "elements": "dict", "default": [], "options": _MOUNT},
            "planned_folders": {"type": "list", "elements": "str", "default": []},
            "memory": {"type": "int"},
            "network": {"type": "str"},
            "onboot": {"type": "bool"},
            "pin_numa": {"type": "bool", "default": True},
            "hostname": {"type": "str"},
            "template": {"type": "str"},
            "rootfs": {"type": "str"},
            "models_disk": {"type": "str"},
            "ssh_keys": {"type": "list", "elements": "str", "default": [], "no_log": False},
            "allow_restart": {"type": "bool", "default": False},
            "timeout": {"type": "int", "default": 600},
        },
        supports_check_mode=True,
    )
    options = dict(module.params)
    if not module.check_mode:
        options["planned_folders"] = []
    request = Request(mounts=[Mount(**mount) for mount in options.pop("mounts")], **options)
    exit_with(module, about(f"container {request.vmid}")(lambda: converge(request, check_mode=module.check_mode)))


if __name__ == "__main__":
    main()
