---
__sglang_fleet_goal: "{{ __sglang_fleet_operation | default('apply') }}"
__sglang_fleet_may_go_on: "{{ __sglang_fleet_capacity is reachable and __sglang_fleet_capacity is success }}"
__sglang_fleet_now:
  goal: "{{ __sglang_fleet_goal }}"
  wave: "{{ __sglang_fleet_wave }}"
  undo: "{{ __sglang_fleet_undo }}"
  registered:
    capacity: __sglang_fleet_capacity
    leaving: __sglang_fleet_leaving
    change: sglang_result
    returning: __sglang_fleet_returning
