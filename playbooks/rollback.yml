---
- name: Go one good revision back, one host at a time
  hosts: "{{ sglang_group | default('sglang_servers') }}"
  gather_facts: false
  strategy: linear
  serial: 1
  max_fail_percentage: 0
  roles:
    - role: gpufleet.inference.sglang
      vars:
        sglang_operation: rollback
