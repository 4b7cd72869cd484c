---
- name: Fetch and validate on every host, before any is changed
  hosts: "{{ sglang_group | default('sglang_servers') }}"
  gather_facts: false
  any_errors_fatal: true
  tasks:
    # A lone host validates in its own transaction, alongside the standby's start.
    - name: Prepare the services
      ansible.builtin.import_role:
        name: gpufleet.inference.sglang
      vars:
        sglang_operation: prepare
      when: ansible_play_hosts_all | length > 1 and not ansible_check_mode

- name: Change one host at a time, and stop at the first failure
  hosts: "{{ sglang_group | default('sglang_servers') }}"
  gather_facts: false
  strategy: linear
  serial: "{{ '100%' if ansible_check_mode else 1 }}"
  max_fail_percentage: 0
  tasks:
    - name: Apply the services
      ansible.builtin.import_role:
        name: gpufleet.inference.sglang
      when: sglang_result.pending | default([true]) | length > 0
