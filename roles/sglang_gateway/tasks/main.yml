---
- name: Make the gateway {{ sglang_gateway_state }}
  gpufleet.inference.sglang_gateway:
    state: "{{ sglang_gateway_state }}"
    version: "{{ sglang_gateway_version | default(omit) }}"
    host: "{{ sglang_gateway_host | default(omit) }}"
    port: "{{ sglang_gateway_port | default(omit) }}"
    api_key: "{{ lookup('gpufleet.inference._fleet', 'gateway_key') }}"
    admin_key: "{{ sglang_gateway_admin_key | default(omit) }}"
    allow_unauthenticated: "{{ sglang_gateway_allow_unauthenticated | default(omit) }}"
    metrics_host: "{{ sglang_gateway_metrics_host | default(omit) }}"
    metrics_port: "{{ sglang_gateway_metrics_port | default(omit) }}"
    hold_seconds: "{{ sglang_gateway_hold_seconds | default(omit) }}"
    args: "{{ sglang_gateway_args | default(omit) }}"
    index_url: "{{ sglang_gateway_index_url | default(omit) }}"
    wheelhouse: "{{ sglang_gateway_wheelhouse | default(omit) }}"

- name: Give it the inventory's workers
  gpufleet.inference.sglang_gateway_worker:
    workers: >-
      {{ lookup('gpufleet.inference._fleet', 'gateway_workers', in_rollout=__sglang_gateway_in_rollout | default(false)) }}
    complete: "{{ __sglang_gateway_in_rollout | default(false) }}"
  when: sglang_gateway_state == 'present'
