---
# Two replicas of real SGLang 0.5.23 behind the real gateway.
sglang_servers:
  hosts:
    replica1:
    replica2:
  vars:
    sglang_address: >-
      {{ lookup('ansible.builtin.file', lookup('ansible.builtin.env', 'GPUFLEET_LAB')
                ~ '/../../build/lab/hosts/' ~ inventory_hostname ~ '/address') }}
    sglang_services:
      - name: api
        model: /lab/models/tiny-qwen
        version: 0.5.23
        runtime: "{{ lab_runtime_0_5_23 }}"
        host: 0.0.0.0
        api_key: lab-secret-of-api
        reasoning_parser: qwen3
        tool_call_parser: qwen
        args: "{{ lab_cpu_args }}"
        env: "{{ lab_cpu_env }}"
sglang_gateways:
  hosts:
    replica1:
      sglang_gateway_host: 0.0.0.0
      sglang_gateway_admin_key: lab-secret-of-the-control-plane
      sglang_gateway_wheelhouse: /lab/gateway
      sglang_gateway_args: {policy: round_robin}
