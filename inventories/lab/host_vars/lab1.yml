---
sglang_services:
  - name: demo
    model: HuggingFaceTB/SmolLM2-135M-Instruct
    version: 1.0.1
    # Open to the lab's private network, which only tests/lab/run can enter.
    host: 0.0.0.0
    port: 30000
    allow_unauthenticated: true
    args: "{{ lab_cpu_args | combine(demo_args | default({})) }}"
    env: "{{ lab_cpu_env }}"
