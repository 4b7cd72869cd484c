---
galaxy_info:
  author: gpufleet.inference contributors
  description: Measures variants of an SGLang service and returns to the original
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
  platforms:
    - name: Debian
      versions: [bookworm, trixie]
    - name: Ubuntu
      versions: [jammy, noble]
dependencies: []
