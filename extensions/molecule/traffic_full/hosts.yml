---
# Real SGLang.
sglang_servers:
  hosts:
    traffic:
      sglang_services:
        - name: kimi
          model: /lab/models/tiny-kimi
          version: 1.0.1
          host: 0.0.0.0
          api_key: lab-secret-of-kimi
          reasoning_parser: none
          tool_call_parser: none
          args: "{{ lab_cpu_args }}"
          env: "{{ lab_cpu_env | combine({'LAB_THROTTLE': '/run/lab-throttle'}) }}"
