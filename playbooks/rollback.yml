---
- name: Go one good revision back, with the care of a rollout
  ansible.builtin.import_playbook: rollout.yml
  vars:
    __sglang_fleet_operation: rollback
