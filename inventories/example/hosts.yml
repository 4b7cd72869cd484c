---
# Three reference deployments, to copy from. The names are in a reserved domain and reach no host.
gpu_hosts:
  hosts:
    pve1:
sglang_servers:
  hosts:
    llm1:
    llm2:
    llm3:
all:
  vars:
    ansible_host: "{{ inventory_hostname }}.example"
    ansible_user: root
