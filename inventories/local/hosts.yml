---
# This machine, with its own GPU: ansible-playbook -i inventories/local gpufleet.inference.rollout
sglang_servers:
  hosts:
    localhost:
      ansible_connection: local
      ansible_become: true
      ansible_python_interpreter: /usr/bin/python3
      sglang_services:
        - name: demo
          model: HuggingFaceTB/SmolLM2-135M-Instruct
