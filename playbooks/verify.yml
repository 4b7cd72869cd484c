---
- name: Run the checks on the running servers
  hosts: "{{ sglang_group | default('sglang_servers') }}"
  gather_facts: false
  roles:
    - role: gpufleet.inference.sglang
      vars:
        sglang_operation: verify
