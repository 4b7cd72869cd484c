---
# No failure and no lost host may end the play here, or nothing would be put back, reverted or summed up.
- name: Take the services out and change them
  ignore_unreachable: true
  block:
    - name: Count the live replicas that are behind no gateway  # noqa: run-once[task]
      gpufleet.inference._replica_check:
        models: "{{ __sglang_fleet_models }}"
      vars:
        __sglang_fleet_models: "{{ lookup('gpufleet.inference._fleet', 'capacity', **__sglang_fleet_now) }}"
      when: __sglang_fleet_models | length > 0
      run_once: true
      # Without this, Ansible ends the playbook when a task that runs once cannot reach its host.
      ignore_errors: true
      register: __sglang_fleet_capacity

    - name: Drain or hold in the gateways, if enough replicas are live
      gpufleet.inference.sglang_gateway_worker:
        workers: "{{ item.workers }}"
      loop: "{{ lookup('gpufleet.inference._fleet', 'leaving', **__sglang_fleet_now) }}"
      loop_control:
        label: "{{ item.workers | map(attribute='name') | join(', ') }}"
      when: __sglang_fleet_may_go_on
      delegate_to: "{{ item.gateway }}"
      register: __sglang_fleet_leaving

    - name: Change the services
      ansible.builtin.import_role:
        name: gpufleet.inference.sglang
        rolespec_validate: false
      vars:
        __sglang_step: "{{ lookup('gpufleet.inference._fleet', 'change', **__sglang_fleet_now) }}"
      when: __sglang_fleet_may_go_on and __sglang_fleet_leaving is reachable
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
      loop: "{{ lookup('gpufleet.inference._fleet', 'returning', **__sglang_fleet_now) }}"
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
      {{ lookup('gpufleet.inference._fleet', 'record', **__sglang_fleet_now) }}
  run_once: true
  delegate_to: localhost
  delegate_facts: true

- name: End the remaining batches after a failure, which the summary reports
  ansible.builtin.meta: end_play
  when: hostvars.localhost.__sglang_rollout.stop
