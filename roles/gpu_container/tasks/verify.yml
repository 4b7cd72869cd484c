---
- name: verify | Wait for the model to load
  ansible.builtin.wait_for:
    host: "{{ __gpu_container_services[item].host | default('127.0.0.1', true) | trim('[] ') }}"
    port: "{{ __gpu_container_services[item].port | default(30000) }}"
    timeout: "{{ gpu_container_timeout }}"
    msg: "{{ __gpu_container_services[item].name }} did not come back; see journalctl -u 'sglang-*' in the container"
  # By index, because a loop prints its items and a service holds its key.
  loop: "{{ range(__gpu_container_services | length) | list }}"
  loop_control:
    label: "{{ __gpu_container_services[item].name }}"

- name: verify | Run the checks
  ansible.builtin.include_role:
    name: gpufleet.inference.sglang
  vars:
    sglang_operation: verify
    sglang_only: "{{ __gpu_container_services | map(attribute='name') }}"
