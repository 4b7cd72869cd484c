---
# The first play leaves its plan in localhost's variables, and the others take their hosts from there.
- name: Compare, fetch and validate on every host, before any is changed
  # In `site --check`, a container that would be created or started cannot be reached.
  hosts: >-
    {{ [sglang_group | default('sglang_servers')]
       + (['!gpu_containers_not_running'] if 'gpu_containers_not_running' in groups else []) }}
  gather_facts: false
  strategy: linear
  max_fail_percentage: 0
  tasks:
    - name: Make the first pass
      ansible.builtin.import_role:
        name: gpufleet.inference.sglang_fleet
        rolespec_validate: false

- name: Set up the gateways, one at a time
  hosts: >-
    {{ [] if hostvars.localhost.__sglang_rollout.errors | default({}) or __sglang_fleet_operation is defined
       else groups[sglang_gateway_group | default('sglang_gateways')] | default([])
       | reject('in', groups.gpu_containers_not_running | default([])) | list }}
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
        __sglang_gateway_in_rollout: "{{ hostvars.localhost.__sglang_rollout is defined }}"

- name: Change the canary, then the other batches
  # If the first play had no hosts, the plan is that of an earlier import of this playbook, for another group.
  hosts: >-
    {{ hostvars.localhost.__sglang_rollout.order | default([])
       | select('in', query('ansible.builtin.inventory_hostnames', sglang_group | default('sglang_servers'))) | list }}
  gather_facts: false
  strategy: linear
  serial: "{{ hostvars.localhost.__sglang_rollout.serial | default([1], true) }}"
  max_fail_percentage: 0
  tasks:
    # Replicas of one model on one host take turns, in waves. Such a host has a batch to itself.
    - name: Run the batch
      ansible.builtin.include_role:
        name: gpufleet.inference.sglang_fleet
        tasks_from: "{{ 'wave' if hostvars.localhost.__sglang_rollout.fronted else 'plain_wave' }}"
      loop: "{{ range(hostvars.localhost.__sglang_rollout.waves[inventory_hostname] | length) | list }}"
      loop_control:
        loop_var: __sglang_fleet_wave
      vars:
        __sglang_fleet_undo: false

- name: After a failure, revert the hosts that must go back
  hosts: "{{ hostvars.localhost.__sglang_rollout.revert_order | default([]) }}"
  gather_facts: false
  strategy: linear
  serial: 1
  max_fail_percentage: 0
  tasks:
    - name: Revert the host
      ansible.builtin.include_role:
        name: gpufleet.inference.sglang_fleet
        tasks_from: "{{ 'wave' if hostvars.localhost.__sglang_rollout.fronted else 'plain_wave' }}"
      loop: "{{ range(hostvars.localhost.__sglang_rollout.reverts[inventory_hostname] | length) | list }}"
      loop_control:
        loop_var: __sglang_fleet_wave
      vars:
        __sglang_fleet_undo: true

- name: Sum up
  hosts: "{{ hostvars.localhost.__sglang_rollout.reporter | default([]) }}"
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Show the summary
      gpufleet.inference.sglang_summary:
        rollout: "{{ hostvars.localhost.__sglang_rollout }}"
      register: __sglang_summary

    # Unlike a skipped task, this starts no process.
    - name: End a good run
      ansible.builtin.meta: end_play
      when: __sglang_summary.verdict | length == 0

    - name: Fail the run
      ansible.builtin.fail:
        msg: "{{ __sglang_summary.verdict }}"
