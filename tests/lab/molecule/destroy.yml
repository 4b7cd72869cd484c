---
- name: Remove the scenario's lab hosts
  hosts: sglang_servers
  gather_facts: false
  tasks:
    - name: Remove the container
      ansible.builtin.command:
        argv: ["{{ playbook_dir }}/../lab", remove, "{{ inventory_hostname }}"]
      delegate_to: localhost
      changed_when: true
