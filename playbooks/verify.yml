---
- name: See whether the gateways are up
  hosts: "{{ lookup('gpufleet.inference._fleet', 'first_hosts', goal='verify') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Ask the gateways
      ansible.builtin.import_role:
        name: gpufleet.inference.sglang_fleet
        tasks_from: gateways
        rolespec_validate: false

- name: Run the checks on the running servers
  ansible.builtin.import_playbook: rollout.yml
  vars:
    __sglang_fleet_operation: verify
