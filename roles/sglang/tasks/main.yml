---
- name: Run the transaction to {{ sglang_operation }}
  gpufleet.inference.sglang_service:
    services: "{{ __sglang_step_services | default(sglang_services) }}"
    operation: "{{ sglang_operation }}"
    only: "{{ __sglang_step_only | default(sglang_only) }}"
    force: "{{ sglang_force }}"
    prune: "{{ sglang_runtime_prune | default(true) }}"
    runtime: "{{ __sglang_runtime }}"
  register: sglang_result
