---
- name: Go from the bare guest to a serving container
  ansible.builtin.import_playbook: gpufleet.inference.site
