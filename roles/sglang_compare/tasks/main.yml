---
- name: Begin with no results
  ansible.builtin.set_fact:
    __sglang_compare_outcomes: {}
    __sglang_compare_time: "{{ now(utc=true, fmt='%Y-%m-%dT%H:%M:%SZ') }}"

# As text they would pass the argument spec, and then be ignored.
- name: Require the benchmark's options as a dictionary
  ansible.builtin.assert:
    that: sglang_compare_benchmark is mapping
    fail_msg: sglang_compare_benchmark must be a dictionary; -e name=value gives text, so use -e @FILE.
    quiet: true

- name: Check the benchmark's options
  gpufleet.inference.sglang_benchmark:
    concurrency: "{{ __sglang_compare_levels }}"
    rounds: "{{ sglang_compare_benchmark.rounds | default(omit) }}"
    input_tokens: "{{ sglang_compare_benchmark.input_tokens | default(omit) }}"
    output_tokens: "{{ sglang_compare_benchmark.output_tokens | default(omit) }}"
    timeout: "{{ sglang_compare_benchmark.timeout | default(omit) }}"
  check_mode: true

- name: Look at what runs
  ansible.builtin.include_role:
    name: gpufleet.inference.sglang
    apply:
      check_mode: true
  vars:
    __sglang_step_services: ["{{ __sglang_compare_plan.original }}"]

- name: Require that it is the inventory's service, or a variant left by an interrupted comparison
  ansible.builtin.assert:
    that: sglang_result.services[0].action in ['none', 'rollback']
    fail_msg: "{{ __sglang_compare_name }} does not run as the inventory has it. Roll it out before comparing variants."
    quiet: true

- name: Make the folder for the report
  ansible.builtin.file:
    path: "{{ sglang_compare_output }}"
    state: directory
    mode: u+rwx
  delegate_to: localhost
  vars:
    ansible_become: false

- name: Validate every variant before any is deployed
  ansible.builtin.include_tasks: validate.yml
  loop: "{{ __sglang_compare_plan.variants | list }}"
  loop_control:
    loop_var: __sglang_compare_variant

- name: Measure and report
  when: not ansible_check_mode
  block:
    - name: Measure each valid variant
      ansible.builtin.include_tasks: measure.yml
      loop: "{{ __sglang_compare_plan.variants | reject('in', __sglang_compare_outcomes) | list }}"
      loop_control:
        loop_var: __sglang_compare_variant

    # Before the way back, so that a failure there does not cost the results.
    - name: Write the report
      ansible.builtin.copy:
        content: "{{ item == 'html' and __sglang_compare_report.html or __sglang_compare_report.json | to_nice_json }}"
        dest: "{{ __sglang_compare_file }}.{{ item }}"
        mode: "0644"
      loop: [json, html]
      diff: false
      delegate_to: localhost
      vars:
        ansible_become: false

    - name: Pass the winners on to a workflow
      ansible.builtin.set_stats:
        data:
          sglang_compare: >-
            {{ {inventory_hostname: {'summary': __sglang_compare_report.summary,
            'winners': __sglang_compare_report.json.winners}} }}
  always:
    - name: Return to the original
      ansible.builtin.include_role:
        name: gpufleet.inference.sglang
      vars:
        __sglang_step_services: ["{{ __sglang_compare_plan.original }}"]

- name: Show the winners
  ansible.builtin.debug:
    msg: "{{ __sglang_compare_report.summary + ['report: ' ~ __sglang_compare_file ~ '.html'] }}"
  failed_when: __sglang_compare_report.json.winners == []
  when: not ansible_check_mode
