---
# Real SGLang, with the parsers that `auto` chooses.
sglang_servers:
  hosts:
    models:
      sglang_services:
        - name: tiny
          model: /lab/models/tiny-qwen
          version: 1.0.1
          host: 0.0.0.0
          api_key: lab-secret-of-tiny
          args: "{{ lab_cpu_args }}"
          env: "{{ lab_cpu_env }}"
