---
- name: Destroy the guest
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop the guest
      ansible.builtin.command:
        argv: ["{{ playbook_dir }}/../guest", down]
      changed_when: true
