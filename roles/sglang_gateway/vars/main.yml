---
__sglang_gateway_servers: "{{ query('ansible.builtin.inventory_hostnames', sglang_group | default('sglang_servers')) }}"
