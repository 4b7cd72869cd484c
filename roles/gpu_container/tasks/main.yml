---
- name: Configure the container on its node
  gpufleet.inference.pve_container:
    vmid: "{{ gpu_container_vmid }}"
    gpus: "{{ gpu_container_gpus }}"
    # As text, Ansible would cut the list at every comma.
    mounts: "{{ (gpu_container_mounts | from_yaml or []) if gpu_container_mounts is string else gpu_container_mounts }}"
    planned_folders: "{{ hostvars[gpu_container_node].model_store_result.results | default([]) | map(attribute='folder') | map('dirname') | list }}"
    memory: "{{ gpu_container_memory | default(omit) }}"
    network: "{{ gpu_container_network | default(omit) }}"
    onboot: "{{ gpu_container_onboot | default(omit) }}"
    pin_numa: "{{ gpu_container_pin_numa }}"
    hostname: "{{ gpu_container_hostname }}"
    template: "{{ gpu_container_template | default(omit) }}"
    rootfs: "{{ gpu_container_rootfs | default(omit) }}"
    models_disk: "{{ gpu_container_models_disk | default(omit) }}"
    ssh_keys: "{{ gpu_container_ssh_keys }}"
    allow_restart: "{{ gpu_container_allow_restart }}"
    timeout: "{{ gpu_container_timeout }}"
  delegate_to: "{{ gpu_container_node }}"
  register: gpu_container_result

- name: Announce the restart
  ansible.builtin.debug:
    msg: >-
      Container {{ gpu_container_vmid }} {{ 'would restart' if ansible_check_mode else 'restarted' }}
      to take up {{ gpu_container_result.restart_reasons | join(', ') }}.
  when: gpu_container_result.restart

- name: Learn the ssh host key that the node vouches for
  ansible.builtin.known_hosts:
    path: "{{ gpu_container_known_hosts }}"
    name: "{{ __gpu_container_address }}"
    key: "{{ __gpu_container_address }} {{ __gpu_container_keys | first }}"
  vars:
    __gpu_container_host: "{{ hostvars[inventory_hostname].ansible_host | default(inventory_hostname) }}"
    __gpu_container_port: "{{ hostvars[inventory_hostname].ansible_port | default(22, true) }}"
    __gpu_container_address: >-
      {{ __gpu_container_host if __gpu_container_port | int == 22 else '[%s]:%s' % (__gpu_container_host, __gpu_container_port) }}
    __gpu_container_keys: "{{ gpu_container_result.host_keys | select('match', 'ssh-ed25519 ') }}"
    ansible_become: false
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  delegate_to: localhost
  throttle: 1
  when:
    - gpu_container_known_hosts is truthy(convert_bool=true)
    - __gpu_container_keys | length > 0
    # Where the container is reached through its node's own ssh, the entry is the node's and must stay.
    - >-
      __gpu_container_host != hostvars[gpu_container_node].ansible_host | default(gpu_container_node)
      or __gpu_container_port | int != hostvars[gpu_container_node].ansible_port | default(22, true) | int

- name: Reach the changed container
  when: gpu_container_result is changed and not ansible_check_mode
  block:
    - name: Wait for a connection
      ansible.builtin.wait_for_connection:
        connect_timeout: 30
        timeout: "{{ [gpu_container_timeout | int, 300] | min }}"
  rescue:
    - name: Give it back its earlier network
      ansible.builtin.command:
        argv: [pct, set, "{{ gpu_container_vmid | string }}", --net0, "{{ gpu_container_result.replaced_network }}"]
      delegate_to: "{{ gpu_container_node }}"
      changed_when: true
      when: gpu_container_result.replaced_network is truthy

    - name: Say what may be in the way
      ansible.builtin.fail:
        msg: >-
          Container {{ gpu_container_vmid }} runs, but Ansible cannot log in to
          {{ ansible_host | default(inventory_hostname) }}.
          Its own addresses are: {{ gpu_container_result.addresses | join(', ') or 'none yet' }}.
          {{ 'It has been given its earlier network again.' if gpu_container_result.replaced_network else '' }}
          If the address is right, add your public key to gpu_container_ssh_keys: by default the container has only
          the keys of the node's root, and no password. The last try said: {{ ansible_failed_result.msg }}

- name: Verify the services that the change may have hurt
  ansible.builtin.include_tasks: verify.yml
  vars:
    __gpu_container_names: "{{ gpu_container_result.services | map('regex_replace', '^sglang-|([.][ab])?[.]service$', '') | list }}"
  when:
    - gpu_container_result.restart or gpu_container_result.disruptions | length > 0
    - not ansible_check_mode and sglang_services is defined and __gpu_container_names | length > 0
