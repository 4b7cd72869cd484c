---
# Real SGLang. The tests begin by upgrading it.
sglang_servers:
  hosts:
    real:
      sglang_services:
        - name: kimi
          model: /lab/models/tiny-kimi
          version: 0.5.23
          runtime: "{{ lab_runtime_0_5_23 }}"
          host: 0.0.0.0
          api_key: lab-secret-of-kimi
          reasoning_parser: none
          tool_call_parser: none
          args: "{{ lab_cpu_args }}"
          env: "{{ lab_cpu_env | combine({'LAB_THROTTLE': '/run/lab-throttle'}) }}"
