---
- name: Deploy, verify and measure one variant
  vars:
    __sglang_step_services: ["{{ __sglang_compare_plan.variants[__sglang_compare_variant] }}"]
    # The other variants' runtimes are about to be needed.
    sglang_runtime_prune: false
  block:
    - name: Deploy {{ __sglang_compare_variant }}
      ansible.builtin.include_role:
        name: gpufleet.inference.sglang
      vars:
        sglang_operation: try

    - name: Verify it, if it was running already
      ansible.builtin.include_role:
        name: gpufleet.inference.sglang
      vars:
        sglang_operation: verify
      when: not sglang_result.services[0].done

    - name: Measure {{ __sglang_compare_variant }}
      gpufleet.inference.sglang_benchmark:
        url: "{{ sglang_result.services[0].url }}"
        api_key: "{{ __sglang_compare_plan.original.api_key | default('') | trim or omit }}"
        validate_certs: false
        concurrency: ["{{ __sglang_compare_level }}"]
        rounds: "{{ sglang_compare_benchmark.rounds | default(omit) }}"
        input_tokens: "{{ sglang_compare_benchmark.input_tokens | default(omit) }}"
        output_tokens: "{{ sglang_compare_benchmark.output_tokens | default(omit) }}"
        prompts: "{{ sglang_compare_benchmark.prompts | default(omit) }}"
        timeout: "{{ sglang_compare_benchmark.timeout | default(omit) }}"
      loop: "{{ __sglang_compare_levels }}"
      loop_control:
        loop_var: __sglang_compare_level
        label: concurrency {{ __sglang_compare_level }}
        break_when: __sglang_compare_measured is failed
      register: __sglang_compare_measured

    - name: Note the figures of {{ __sglang_compare_variant }}
      ansible.builtin.set_fact:
        __sglang_compare_outcomes: >-
          {{ __sglang_compare_outcomes | combine({__sglang_compare_variant:
          {'levels': __sglang_compare_measured.results | map(attribute='levels') | flatten,
          'checks': sglang_result.services[0].checks}}) }}
  rescue:
    # Of a loop, the last result is the one that failed.
    - name: Note the failure of {{ __sglang_compare_variant }}
      ansible.builtin.set_fact:
        __sglang_compare_outcomes: >-
          {{ __sglang_compare_outcomes | combine({__sglang_compare_variant:
          {'stage': 'carry the load' if 'results' in ansible_failed_result else 'deploy',
          'error': (ansible_failed_result.results | default([ansible_failed_result]) | last).msg}}) }}
