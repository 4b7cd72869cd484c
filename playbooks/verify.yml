---
- name: Run the checks on the running servers
  ansible.builtin.import_playbook: rollout.yml
  vars:
    __sglang_fleet_operation: verify
