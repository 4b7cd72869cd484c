---
- name: Create the guest
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Boot a fresh guest
      ansible.builtin.command:
        argv: ["{{ playbook_dir }}/../guest", up]
      changed_when: true
