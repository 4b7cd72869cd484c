---
# The stand-in engine, on both Debian releases. Most tests boot further hosts of their own.
sglang_servers:
  hosts:
    debian12:
    debian13:
      lab_system: debian13
  vars:
    sglang_services:
      - name: api
        model: /lab/models/tiny-plain
        version: 99.0.1
        runtime: {wheelhouse: /lab/stand-in/wheels, packages: []}
        host: 0.0.0.0
        api_key: lab-secret-of-api
        reasoning_parser: none
        tool_call_parser: none
