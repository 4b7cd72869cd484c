---
- name: Compare the variants
  gpufleet.inference._compare:
    services: "{{ sglang_services }}"
    force: "{{ sglang_force }}"
    prune: "{{ sglang_runtime_prune | default(true) }}"
    runtime: "{{ __sglang_runtime }}"
    comparison:
      service: "{{ sglang_compare_service }}"
      variants: "{{ sglang_compare_variants }}"
      concurrency: "{{ sglang_compare_concurrency }}"
      benchmark: "{{ sglang_compare_benchmark }}"
      output: "{{ sglang_compare_output }}"
