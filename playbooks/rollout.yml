---
# The first play leaves its plan in localhost's variables, and the others take their hosts from there.
- name: Compare, fetch and validate on every host, before any is changed
  hosts: "{{ lookup('gpufleet.inference._fleet', 'first_hosts', goal=__sglang_fleet_operation | default('apply')) }}"
  gather_facts: false
  strategy: linear
  max_fail_percentage: 0
  tasks:
    - name: Make the first pass
      ansible.builtin.import_role:
        name: gpufleet.inference.sglang_fleet
        rolespec_validate: false

- name: Set up the gateways, one at a time
  hosts: "{{ lookup('gpufleet.inference._fleet', 'gateway_hosts', goal=__sglang_fleet_operation | default('apply')) }}"
  gather_facts: false
  strategy: linear
  serial: 1
  any_errors_fatal: true
  tasks:
    - name: Set up the gateway
      ansible.builtin.include_role:
        name: gpufleet.inference.sglang_gateway
        rolespec_validate: false
      vars:
        __sglang_gateway_in_rollout: true

- name: Change the canary, then the other batches
  hosts: "{{ lookup('gpufleet.inference._fleet', 'batch_hosts') }}"
  gather_facts: false
  strategy: linear
  serial: "{{ hostvars.localhost.__sglang_rollout.serial | default([1]) }}"
  max_fail_percentage: 0
  vars:
    __sglang_fleet_undo: false
  tasks:
    # Replicas of one model on one host take turns, in waves. Such a host has a batch to itself.
    - &waves
      name: Run the waves
      ansible.builtin.include_role:
        name: gpufleet.inference.sglang_fleet
        tasks_from: wave
      loop: "{{ lookup('gpufleet.inference._fleet', 'waves', undo=__sglang_fleet_undo) }}"
      loop_control:
        loop_var: __sglang_fleet_wave

- name: After a failure, revert the hosts that must go back
  hosts: "{{ hostvars.localhost.__sglang_rollout.revert_order | default([]) }}"
  gather_facts: false
  strategy: linear
  serial: 1
  max_fail_percentage: 0
  vars:
    __sglang_fleet_undo: true
  tasks:
    - *waves

- name: Sum up
  hosts: "{{ hostvars.localhost.__sglang_rollout.reporter | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Show the summary
      gpufleet.inference._summary:
        rollout: "{{ hostvars.localhost.__sglang_rollout }}"
      register: __sglang_summary

    # Unlike a skipped task, this starts no process.
    - name: End a good run
      ansible.builtin.meta: end_play
      when: __sglang_summary.verdict | length == 0

    - name: Fail the run
      ansible.builtin.fail:
        msg: "{{ __sglang_summary.verdict }}"
