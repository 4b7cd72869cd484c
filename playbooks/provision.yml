---
- name: Bind the GPUs, one node at a time
  hosts: "{{ gpu_host_group | default('gpu_hosts') }}"
  gather_facts: false
  strategy: linear
  serial: 1
  max_fail_percentage: 0
  roles:
    - gpufleet.inference.gpu_host

- name: Fill the nodes' model stores, before containers mount them
  hosts: "{{ gpu_host_group | default('gpu_hosts') }}"
  gather_facts: false
  strategy: linear
  max_fail_percentage: 0
  tasks:
    - name: Download the node's models
      ansible.builtin.include_role:
        name: gpufleet.inference.model_store
      when: model_store_models | default([]) | length > 0

- name: Configure the containers, one at a time
  hosts: "{{ sglang_group | default('sglang_servers') }}"
  gather_facts: false
  strategy: linear
  serial: 1
  max_fail_percentage: 0
  tasks:
    - name: Configure a server that is a Proxmox container
      ansible.builtin.include_role:
        name: gpufleet.inference.gpu_container
      when: gpu_container_node is defined or gpu_container_vmid is defined

    - name: Note that check mode cannot look inside this container, so that its rollout is not previewed
      ansible.builtin.group_by:
        key: gpu_containers_not_running
      when: not gpu_container_result.running | default(true)

- name: Fill the servers' own model stores
  hosts: >-
    {{ [sglang_group | default('sglang_servers'), '!' ~ gpu_host_group | default('gpu_hosts')]
       + (['!gpu_containers_not_running'] if 'gpu_containers_not_running' in groups else []) }}
  gather_facts: false
  strategy: linear
  max_fail_percentage: 0
  tasks:
    - name: Download the server's models
      ansible.builtin.include_role:
        name: gpufleet.inference.model_store
      when: model_store_models | default([]) | length > 0
