---
- name: Run the collection's compare
  ansible.builtin.import_playbook: gpufleet.inference.compare
  vars:
    # A survey has no lists.
    sglang_compare_concurrency: "{{ survey_concurrency.split(',') | map('int') | list }}"
