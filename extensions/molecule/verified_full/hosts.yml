---
# Real SGLang, with a real model.
sglang_servers:
  hosts:
    smol:
      sglang_services:
        - name: smol
          model: HuggingFaceTB/SmolLM2-135M-Instruct
          version: 1.0.1
          host: 0.0.0.0
          api_key: lab-secret-of-smol
          args: "{{ lab_cpu_args | combine({'context-length': 1024}) }}"
          env: "{{ lab_cpu_env }}"
