---
# No failure and no lost host may end the play here, or nothing would be put back, reverted or summed up.
- name: Take the services out and change them
  ignore_unreachable: true
  block:
    - name: Count the live replicas that are behind no gateway  # noqa: run-once[task]
      gpufleet.inference.sglang_replica_check:
        models: "{{ __sglang_fleet_models }}"
      vars:
        __sglang_fleet_models: >-
          {{ lookup('gpufleet.inference.fleet', 'capacity', wave=__sglang_fleet_wave, undo=__sglang_fleet_undo) }}
      when: __sglang_fleet_models | length > 0
      run_once: true
      register: __sglang_fleet_capacity

    - name: Drain or hold in the gateways, if enough replicas are live
      gpufleet.inference.sglang_gateway_worker:
        workers: "{{ item.workers }}"
      loop: "{{ lookup('gpufleet.inference.fleet', 'leaving', wave=__sglang_fleet_wave, undo=__sglang_fleet_undo) }}"
      loop_control:
        label: "{{ item.workers | map(attribute='name') | join(', ') }}"
      when: __sglang_fleet_capacity is reachable
      delegate_to: "{{ item.gateway }}"
      register: __sglang_fleet_leaving

    - name: Change the services
      ansible.builtin.import_role:
        name: gpufleet.inference.sglang
        rolespec_validate: false
      vars:
        sglang_operation: "{{ 'rollback' if __sglang_fleet_undo else __sglang_fleet_goal }}"
        __sglang_step_only: >-
          {{ __sglang_fleet_state['reverts' if __sglang_fleet_undo else 'waves'][inventory_hostname][__sglang_fleet_wave] }}
      when: __sglang_fleet_capacity is reachable and __sglang_fleet_leaving is reachable
  rescue:
    - name: Stop after this batch
      ansible.builtin.debug:
        msg: No further host is changed.

- name: Bring the services back
  ignore_unreachable: true
  block:
    - name: Put back into the gateways, and verify through them
      gpufleet.inference.sglang_gateway_worker:
        workers: "{{ item.workers }}"
      loop: "{{ lookup('gpufleet.inference.fleet', 'returning', wave=__sglang_fleet_wave, undo=__sglang_fleet_undo) }}"
      loop_control:
        label: "{{ item.workers | map(attribute='name') | join(', ') }}"
      delegate_to: "{{ item.gateway }}"
      register: __sglang_fleet_returning
  rescue:
    - name: Stop after this batch
      ansible.builtin.debug:
        msg: No further host is changed.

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
