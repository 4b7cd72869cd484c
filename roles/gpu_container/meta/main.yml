---
galaxy_info:
  author: gpufleet.inference contributors
  description: A Proxmox container with GPUs, ready for SGLang
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
  platforms:
    - name: Debian
      versions: [bookworm, trixie]
dependencies: []
