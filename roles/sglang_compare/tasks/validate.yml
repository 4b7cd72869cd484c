---
- name: Validate one variant
  block:
    - name: Fetch and validate {{ __sglang_compare_variant }}
      ansible.builtin.include_role:
        name: gpufleet.inference.sglang
      vars:
        __sglang_step_services: ["{{ __sglang_compare_plan.variants[__sglang_compare_variant] }}"]
        sglang_operation: prepare
  rescue:
    - name: Note the refusal of {{ __sglang_compare_variant }}
      ansible.builtin.set_fact:
        __sglang_compare_outcomes: >-
          {{ __sglang_compare_outcomes | combine({__sglang_compare_variant:
          {'stage': 'validate', 'error': ansible_failed_result.msg}}) }}
