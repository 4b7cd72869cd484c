---
- name: Compare the variants, with the runtime options that the role sglang knows
  ansible.builtin.import_role:
    name: gpufleet.inference.sglang
    tasks_from: compare
