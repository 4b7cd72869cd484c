#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_info
short_description: Describe a host's GPUs and who holds them
version_added: 0.1.0
description:
  - Reports every PCI display device, with the state of the IOMMU, SEV-SNP, the boot loader and the NVIDIA driver.
  - Changes nothing, and works on any Linux host, with or without GPUs or Proxmox VE.
author: gpufleet.inference contributors (@gpufleet)
extends_documentation_fragment: gpufleet.inference._attributes
attributes:
  diff_mode:
    support: N/A
    details: This module changes nothing.
notes:
  - Run it as root on the node itself. Other users cannot see every process or read the VMs' settings.
seealso:
  - module: gpufleet.inference.gpu_binding
"""

EXAMPLES = r"""
- name: Read the GPUs
  gpufleet.inference.gpu_info:
  register: node

- name: List the GPUs of NUMA node 1
  ansible.builtin.debug:
    msg: "{{ node.gpus | selectattr('numa_node', '==', 1) | map(attribute='address') }}"
"""

RETURN = r"""
gpus:
  description: The GPUs in address order. A value that the host does not know is null.
  returned: success
  type: list
  elements: dict
  contains:
    address: {description: The PCI address., type: str, sample: "0000:41:00.0"}
    name: {description: "The name from the driver, else from the host's PCI catalogue, else the PCI id.", type: str}
    pci_id: {description: Vendor and device id., type: str, sample: "10de:2330"}
    functions: {description: The addresses of all its functions., type: list, elements: str}
    numa_node: {description: Its NUMA node., type: int}
    iommu_group:
      description: The group's C(id), default domain C(type) and C(members).
      type: dict
      sample:
        id: 12
        type: DMA-FQ
        members: [{address: "0000:41:00.0", pci_class: "030200", driver: nvidia, bridge: false}]
    driver: {description: The driver that has the card now., type: str}
    driver_override: {description: The only driver that may take the card., type: str}
    boot_vga: {description: Whether the card shows the host's console., type: bool}
    minor: {description: The N of C(/dev/nvidiaN). It can change at a reboot., type: int}
    uuid: {description: "The UUID, for a card on the NVIDIA driver.", type: str}
    memory_mib: {description: "The memory, for a card that C(nvidia-smi) can reach.", type: int}
    link: {description: "The PCIe link's C(speed), C(width), C(max_speed) and C(max_width).", type: dict}
    acs_redirect:
      description:
        - The bridges above the card whose ACS sends peer-to-peer traffic through the root complex, which can slow or
          hang NCCL. Only root can read it.
      type: list
      elements: str
      sample: ["0000:40:01.1"]
    processes:
      description: The processes that have any function of the card open, on the host or in a container.
      type: list
      elements: dict
      sample: [{pid: 4242, command: python3, container: 200, vm: null}]
    containers: {description: The Proxmox containers whose settings name its device node., type: list, elements: int}
    vms:
      description: The VMs that run with the card, or whose settings name it.
      type: list
      elements: dict
      sample: [{vmid: 101, running: false, setting: "hostpci0, mapping gpus"}]
holders_complete: {description: Whether every process could be inspected., returned: success, type: bool}
iommu:
  description: Whether it is C(enabled), and the C(vendor) that the firmware announces.
  returned: success
  type: dict
  sample: {enabled: true, vendor: amd}
sev_snp:
  description: Whether it is C(active) in KVM, and the C(vms) that ask for it.
  returned: success
  type: dict
  sample: {active: true, vms: [101]}
boot:
  description:
    - The C(loader) (V(grub), V(proxmox-boot-tool-grub), V(systemd-boot) or null), C(running_parameters),
      C(configured_parameters), C(kernel), C(next_kernel) and C(secure_boot).
  returned: success
  type: dict
driver:
  description: The NVIDIA kernel module, the modules that use it, and any difference from its libraries' version.
  returned: success
  type: dict
  sample: {loaded: true, version: 580.95.05, open_modules: true, used_by: [nvidia_uvm], library_mismatch: null}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._gpu.facts import gather
from ..module_utils._module import exit_with


def main() -> None:
    module = AnsibleModule(argument_spec={}, supports_check_mode=True)
    exit_with(module, gather)


if __name__ == "__main__":
    main()
