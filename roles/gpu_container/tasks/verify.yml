---
# As they are deployed: a change of port in the inventory has not been rolled out yet.
- name: verify | Wait for the models to load
  gpufleet.inference.sglang_service_info:
    services: "{{ sglang_services }}"
  register: __gpu_container_status
  until: >-
    __gpu_container_status is failed or not __gpu_container_status.services
    | selectattr('managed') | selectattr('name', 'in', __gpu_container_names) | rejectattr('ready') | list
  retries: "{{ gpu_container_timeout | int // 5 + 1 }}"
  delay: 5

- name: verify | Run the checks
  ansible.builtin.include_role:
    name: gpufleet.inference.sglang
  vars:
    __sglang_step:
      operation: verify
      only: "{{ __gpu_container_names }}"
