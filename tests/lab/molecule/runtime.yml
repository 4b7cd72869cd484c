---
- name: Build a runtime without rolling anything out
  hosts: sglang_servers
  gather_facts: false
  roles:
    - gpufleet.inference.sglang_runtime
