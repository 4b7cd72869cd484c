---
- name: Prepare the nodes and containers
  ansible.builtin.import_playbook: provision.yml

- name: Roll out the services
  ansible.builtin.import_playbook: rollout.yml
