---
- name: Prepare the nodes and containers
  ansible.builtin.import_playbook: provision.yml

- name: Roll out the services
  ansible.builtin.import_playbook: rollout.yml
  # Check mode cannot reach a container that it has not created or started.
  when: groups.gpu_containers_not_running is undefined
