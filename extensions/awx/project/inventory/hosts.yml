---
sglang_servers:
  hosts:
    llm1: {ansible_host: 192.0.2.11}
    llm2: {ansible_host: 192.0.2.12}
sglang_gateways:
  hosts:
    gateway1: {ansible_host: 192.0.2.10}
