#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_binding
short_description: Split a host's GPUs between the NVIDIA driver and vfio-pci
version_added: 0.1.0
description:
  - Binds GPUs by PCI address, so identical cards can have different drivers. Whole cards and whole IOMMU groups move
    together; bridges are left alone.
  - The binding is set in the initramfs before any driver loads. It is also applied at once if every card that must
    move is provably idle; otherwise RV(reboot_required) is true. The module never reboots.
  - A card or kernel parameter that an earlier run set and this one does not name stays as it is.
  - Before it writes anything it refuses a split group, a group with a disk or network controller of the host, a busy
    GPU, the console's GPU without consent, an O(nvidia) GPU that a VM names, a conflicting C(ids=) or driverctl
    setting, identity mapping on an SEV-SNP host, and an NVIDIA driver that would not drive the cards after a reboot.
author: gpufleet.inference contributors (@gpufleet)
requirements: [initramfs-tools]
extends_documentation_fragment: gpufleet.inference._attributes
attributes:
  diff_mode: {support: full}
options:
  nvidia:
    description:
      - The GPUs for the NVIDIA driver, which must be installed already.
      - Either a list of quoted PCI addresses, as C(lspci), C(nvidia-smi), Proxmox or libvirt print them, or a mapping
        with C(numa_node) and an optional C(vendor) that defaults to V(10de), NVIDIA.
    type: raw
  vfio: {description: "The GPUs for vfio-pci, in the same forms as O(nvidia).", type: raw}
  sev_snp:
    description:
      - Whether the host is meant to run SEV-SNP guests, which rules out C(iommu=pt) and identity domains.
      - The same holds without this option where SEV-SNP is active or a VM asks for it.
    type: bool
    default: false
  allow_console: {description: Let the GPU that shows the host's console go to vfio-pci., type: bool, default: false}
  kernel_parameters:
    description:
      - Parameters to add to those of GRUB or systemd-boot, such as V(iommu=pt).
      - C(intel_iommu=on) is added without being listed where vfio-pci needs it.
      - A list, or text with spaces between them. A new value for a name replaces the one that this module added.
    type: raw
    default: []
  live:
    description: Whether idle cards may change their driver at once. If false, every move waits for a reboot.
    type: bool
    default: true
  state:
    description: V(absent) undoes every binding and kernel parameter of this module, whatever the other options name.
    type: str
    choices: [present, absent]
    default: present
seealso:
  - module: gpufleet.inference.gpu_info
"""

EXAMPLES = r"""
- name: Keep NUMA node 0 for containers and give node 1 to an SEV-SNP guest
  gpufleet.inference.gpu_binding:
    nvidia: {numa_node: 0}
    vfio: {numa_node: 1}
    sev_snp: true

- name: Give two cards to VMs at the next boot
  gpufleet.inference.gpu_binding:
    vfio: ["81:00.0", "0000:c1:00"]
    live: false

- name: Undo it all
  gpufleet.inference.gpu_binding:
    state: absent
"""

RETURN = r"""
devices:
  description: The planned driver of each address. The other functions of an O(nvidia) card keep their usual drivers.
  returned: success
  type: dict
  sample: {"0000:41:00.0": nvidia, "0000:81:00.0": vfio-pci, "0000:81:00.1": vfio-pci}
kernel_parameters: {description: The parameters that this module added., returned: success, type: list, elements: str}
reboot_required: {description: Whether the plan takes a reboot to come into force., returned: success, type: bool}
reboot_reasons:
  description: Why it takes a reboot.
  returned: success
  type: list
  elements: str
  sample: ["0000:81:00.0 is held by nvidia-persiste (pid 912)"]
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._gpu.binding import converge
from ..module_utils._gpu.plan import Request
from ..module_utils._module import exit_with


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "nvidia": {"type": "raw"},
            "vfio": {"type": "raw"},
            "sev_snp": {"type": "bool", "default": False},
            "allow_console": {"type": "bool", "default": False},
            "kernel_parameters": {"type": "raw", "default": []},
            "live": {"type": "bool", "default": True},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        },
        supports_check_mode=True,
    )
    options = dict(module.params)
    state, live = options.pop("state"), options.pop("live")
    request = Request(**options) if state == "present" else None
    exit_with(module, lambda: converge(request, allow_live=live, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
