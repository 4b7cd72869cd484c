---
# The plan says what follows from a gateway that is down.
- name: Ask the gateways whether they answer  # noqa: run-once[task]
  gpufleet.inference.sglang_gateway_worker:
    workers: []
    timeout: 5
  loop: "{{ lookup('gpufleet.inference._fleet', 'gateways_to_ask') }}"
  delegate_to: "{{ item }}"
  run_once: true
  check_mode: false
  failed_when: false
  ignore_unreachable: true
  # Without this, Ansible ends the playbook when a task that runs once cannot reach its host.
  ignore_errors: true
  register: __sglang_fleet_gateways
