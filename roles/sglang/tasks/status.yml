---
- name: Describe the host's services
  gpufleet.inference.sglang_service_info:
    services: "{{ sglang_services }}"
    runtime: "{{ __sglang_runtime }}"
  register: sglang_info
