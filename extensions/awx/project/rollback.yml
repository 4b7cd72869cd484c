---
- name: Run the collection's rollback
  ansible.builtin.import_playbook: gpufleet.inference.rollback
