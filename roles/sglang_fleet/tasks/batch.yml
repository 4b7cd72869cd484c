---
# Replicas of one model on one host take turns. Such a host has a batch to itself.
- name: Change the batch
  ansible.builtin.include_tasks: wave.yml
  loop: "{{ range(__sglang_fleet_state['reverts' if __sglang_fleet_undo else 'waves'][inventory_hostname] | length) | list }}"
  loop_control:
    loop_var: __sglang_fleet_wave
