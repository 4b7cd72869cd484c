---
- name: Split the guest's GPUs
  ansible.builtin.import_playbook: gpufleet.inference.provision
