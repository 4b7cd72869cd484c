---
galaxy_info:
  author: gpufleet.inference contributors
  description: A Proxmox node's GPUs, split between the NVIDIA driver and vfio-pci
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
  platforms:
    - name: Debian
      versions: [bookworm, trixie]
dependencies: []
