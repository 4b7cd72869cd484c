---
- name: Measure variants of a service, one host at a time
  hosts: "{{ sglang_group | default('sglang_servers') }}"
  gather_facts: false
  strategy: linear
  serial: 1
  max_fail_percentage: 0
  tasks:
    - name: Measure this host's variants
      ansible.builtin.include_role:
        name: gpufleet.inference.sglang_compare
      when: sglang_compare_variants is defined

    - name: Say when no host has anything to compare
      ansible.builtin.fail:
        msg: No host of this run sets sglang_compare_variants.
      when: >-
        sglang_compare_variants is not defined and
        ansible_play_hosts_all | map('extract', hostvars, 'sglang_compare_variants') | select('defined') | list == []
