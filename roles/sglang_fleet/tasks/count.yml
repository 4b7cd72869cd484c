---
- name: Count the live replicas that are behind no gateway  # noqa: run-once[task]
  gpufleet.inference.sglang_replica_check:
    models: "{{ __sglang_fleet_models }}"
  vars:
    __sglang_fleet_models: >-
      {{ lookup('gpufleet.inference.fleet', 'capacity', wave=__sglang_fleet_wave, undo=__sglang_fleet_undo) }}
  when: __sglang_fleet_models | length > 0
  run_once: true
  register: __sglang_fleet_capacity
