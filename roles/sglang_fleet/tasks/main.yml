---
- name: Make the first pass
  block:
    - name: Compare, fetch and validate
      ansible.builtin.import_role:
        name: gpufleet.inference.sglang
        rolespec_validate: false
      vars:
        __sglang_step: "{{ lookup('gpufleet.inference._fleet', 'first_pass', goal=__sglang_fleet_goal) }}"
      ignore_unreachable: true
  rescue:
    # The summary fails the run.
    - name: Keep the failure for the summary
      ansible.builtin.set_fact:
        sglang_result: "{{ ansible_failed_result }}"  # noqa: var-naming[no-role-prefix]

- name: Plan the batches  # noqa: run-once[task]
  ansible.builtin.set_fact:
    __sglang_rollout: >-  # noqa: var-naming[no-role-prefix]
      {{ lookup('gpufleet.inference._fleet', 'plan', goal=__sglang_fleet_goal) }}
  run_once: true
  delegate_to: localhost
  delegate_facts: true
