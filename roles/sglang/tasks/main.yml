---
# Other roles steer this one through __sglang_step, which an operator's extra variables do not override.
- name: Run the transaction to {{ __sglang_operation }}
  gpufleet.inference.sglang_service:
    services: "{{ sglang_services }}"
    operation: "{{ __sglang_operation }}"
    only: "{{ __sglang_step.only | default(sglang_only) }}"
    force: "{{ sglang_force }}"
    overwrite: "{{ sglang_only }}"
    prune: "{{ sglang_runtime_prune | default(true) }}"
    runtime: "{{ __sglang_runtime }}"
  register: sglang_result
