---
sglang_compare_service: ""
sglang_compare_concurrency: [1, 4, 16, 64]
sglang_compare_benchmark: {}
sglang_compare_output: "{{ lookup('ansible.builtin.env', 'PWD') | default('.', true) }}/compare"
