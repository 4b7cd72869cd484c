---
gpu_container_mounts: []
gpu_container_ssh_keys: []
gpu_container_pin_numa: true
gpu_container_allow_restart: false
gpu_container_timeout: 1800
gpu_container_hostname: "{{ inventory_hostname_short | replace('_', '-') }}"
gpu_container_known_hosts: ~/.ssh/known_hosts
