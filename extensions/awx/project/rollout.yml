---
- name: Run the collection's rollout
  ansible.builtin.import_playbook: gpufleet.inference.rollout
