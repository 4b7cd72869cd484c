---
- name: Record the batch  # noqa: run-once[task]
  ansible.builtin.set_fact:
    __sglang_rollout: >-  # noqa: var-naming[no-role-prefix]
      {{ lookup('gpufleet.inference.fleet', 'record', wave=__sglang_fleet_wave, undo=__sglang_fleet_undo) }}
  run_once: true
  delegate_to: localhost
  delegate_facts: true

- name: End the remaining batches after a failure, which the summary reports
  ansible.builtin.meta: end_play
  when: not __sglang_fleet_state.reverts if __sglang_fleet_undo else __sglang_fleet_state.errors | length > 0
