---
__sglang_fleet_servers: "{{ query('ansible.builtin.inventory_hostnames', sglang_group | default('sglang_servers')) }}"
# With a misspelt group taken for an empty one, servers would restart without leaving their gateway.
__sglang_fleet_gateways: >-
  {{ groups.sglang_gateways | default([]) if sglang_gateway_group is undefined
     else groups[sglang_gateway_group] if sglang_gateway_group in groups
     else undef(hint='sglang_gateway_group is ' ~ sglang_gateway_group ~ ', but the inventory has no such group') }}
__sglang_fleet_goal: "{{ __sglang_fleet_operation | default('apply') }}"
# With no other host to wait for, one transaction does it all, and validates alongside the standby's start.
# The fleet's own variables are checked by the plan, which then has to come first.
__sglang_fleet_at_once: >-
  {{ ansible_check_mode or __sglang_fleet_goal == 'verify'
     or (ansible_play_hosts_all | length == 1 and __sglang_fleet_servers | length == 1
         and __sglang_fleet_gateways | length == 0 and sglang_min_replicas is undefined
         and sglang_batch_size is undefined and sglang_revert_on_failure is undefined) }}
__sglang_fleet_state: "{{ hostvars.localhost.__sglang_rollout }}"
