---
- name: Fill the store
  hosts: sglang_servers
  gather_facts: false
  roles:
    - gpufleet.inference.model_store
