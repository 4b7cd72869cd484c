---
__sglang_fleet_goal: "{{ __sglang_fleet_operation | default('apply') }}"
__sglang_fleet_first_pass: "{{ lookup('gpufleet.inference._fleet', 'first_pass', goal=__sglang_fleet_goal) }}"
__sglang_fleet_now:
  goal: "{{ __sglang_fleet_goal }}"
  wave: "{{ __sglang_fleet_wave }}"
  undo: "{{ __sglang_fleet_undo }}"
  registered:
    capacity: __sglang_fleet_capacity
    leaving: __sglang_fleet_leaving
    change: sglang_result
    returning: __sglang_fleet_returning
