---
- name: Run the collection's status
  ansible.builtin.import_playbook: gpufleet.inference.status
