---
- name: Create the scenario's lab hosts
  hosts: sglang_servers
  gather_facts: false
  tasks:
    - name: Boot a fresh container
      ansible.builtin.command:
        argv: ["{{ playbook_dir }}/../lab", create, "{{ inventory_hostname }}", "--system={{ lab_system | default('debian12') }}"]
      delegate_to: localhost
      changed_when: true
