---
- name: Roll out the scenario's services
  ansible.builtin.import_playbook: gpufleet.inference.rollout
