---
- name: Call one module
  hosts: sglang_servers
  gather_facts: false
  tasks:
    - name: Call the module  # noqa: args[module] fqcn[action]
      action: gpufleet.inference.{{ bench_module }}
      args: "{{ item }}"
      loop: "{{ bench_calls }}"
