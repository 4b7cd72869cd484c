---
- name: install | Copy the boot unit and its scripts
  ansible.builtin.copy:
    src: "{{ item | basename }}"
    dest: "{{ item }}"
    owner: root
    group: root
    mode: "{{ '0644' if item.endswith('.service') else '0755' }}"
  loop: "{{ __gpu_host_paths }}"
  register: __gpu_host_files

- name: install | Enable the unit for the coming boot
  ansible.builtin.systemd_service:
    name: gpufleet-gpus.service
    enabled: true
    daemon_reload: "{{ __gpu_host_files is changed }}"
  when:
    - __gpu_host_binding.reboot_required
    - not (ansible_check_mode and __gpu_host_files is changed)
