---
- name: Make the first pass
  block:
    - name: Compare, fetch and validate
      ansible.builtin.import_role:
        name: gpufleet.inference.sglang
        rolespec_validate: false
      vars:
        sglang_operation: "{{ 'prepare' if __sglang_fleet_goal == 'apply' and not __sglang_fleet_at_once else __sglang_fleet_goal }}"
      # A rollback has nothing to fetch, so its preparation is a dry run.
      check_mode: "{{ ansible_check_mode or (__sglang_fleet_goal == 'rollback' and not __sglang_fleet_at_once) }}"
      ignore_unreachable: true
  rescue:
    # The summary fails the run.
    - name: Keep the failure for the summary
      ansible.builtin.set_fact:
        sglang_result: "{{ ansible_failed_result }}"  # noqa: var-naming[no-role-prefix]

- name: Plan the batches  # noqa: run-once[task]
  ansible.builtin.set_fact:
    __sglang_rollout: >-  # noqa: var-naming[no-role-prefix]
      {{ lookup('gpufleet.inference.fleet', 'plan', operation=__sglang_fleet_goal, check_mode=ansible_check_mode,
                servers=__sglang_fleet_servers, gateways=__sglang_fleet_gateways, only=sglang_only | default([]),
                batch_size=sglang_batch_size | default(1), revert=sglang_revert_on_failure | default(false)) }}
  run_once: true
  delegate_to: localhost
  delegate_facts: true
