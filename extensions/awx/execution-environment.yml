---
# Run `make dist` first: the image takes the collection from that archive.
version: 3
images:
  base_image:
    name: fedora:43
dependencies:
  python_interpreter:
    package_system: python3
    python_path: /usr/bin/python3
  ansible_core:
    package_pip: ansible-core~=2.20.0
  ansible_runner:
    package_pip: ansible-runner~=2.4.0
  galaxy:
    collections:
      - {name: collection/gpufleet-inference-0.1.0.tar.gz, type: file}
      # For its inventory plugin and the proxmox_pct_remote connection.
      - {name: community.proxmox, version: ">=1.3.0,<2"}
  python: [paramiko, requests]
additional_build_files:
  - {src: ../../build/dist/gpufleet-inference-0.1.0.tar.gz, dest: collection}
