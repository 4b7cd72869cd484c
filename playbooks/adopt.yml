---
- name: Write an inventory for what already runs
  hosts: "{{ sglang_group | default('sglang_servers') }}"
  gather_facts: false
  tasks:
    - name: Describe the host's units
      gpufleet.inference.sglang_adopt:
        dest: "{{ sglang_adopt_dest | default('adopted') }}"
