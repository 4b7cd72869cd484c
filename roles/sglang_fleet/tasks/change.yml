---
- name: Change the services
  ansible.builtin.import_role:
    name: gpufleet.inference.sglang
    rolespec_validate: false
  vars:
    sglang_operation: "{{ 'rollback' if __sglang_fleet_undo else __sglang_fleet_goal }}"
    __sglang_step_only: >-
      {{ __sglang_fleet_state['reverts' if __sglang_fleet_undo else 'waves'][inventory_hostname][__sglang_fleet_wave] }}
