---
# The stand-in engine on both Debian releases, behind the real gateway. Most tests boot fleets of their own.
sglang_servers:
  hosts:
    fleet12:
    fleet13:
      lab_system: debian13
  vars:
    sglang_address: >-
      {{ lookup('ansible.builtin.file', lookup('ansible.builtin.env', 'GPUFLEET_LAB')
                ~ '/../../build/lab/hosts/' ~ inventory_hostname ~ '/address') }}
    sglang_services:
      - name: api
        model: /lab/models/tiny-plain
        version: 99.0.1
        runtime: {wheelhouse: /lab/stand-in/wheels, packages: []}
        host: 0.0.0.0
        api_key: lab-secret-of-api
        reasoning_parser: none
        tool_call_parser: none
sglang_gateways:
  hosts:
    fleet12:
      sglang_gateway_host: 0.0.0.0
      sglang_gateway_admin_key: lab-secret-of-the-control-plane
      sglang_gateway_wheelhouse: /lab/gateway
      sglang_gateway_args: {policy: round_robin}
