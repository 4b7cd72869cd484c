---
- name: Bind the GPUs
  ansible.builtin.import_tasks: bind.yml
  vars:
    __gpu_host_live: "{{ gpu_host_live }}"

- name: Install the boot unit
  ansible.builtin.include_tasks: install.yml
  when: "'nvidia' in __gpu_host_binding.devices.values()"

- name: Remove the boot unit
  ansible.builtin.include_tasks: remove.yml
  when: gpu_host_state == 'absent'

- name: Reboot with consent
  when: gpu_host_allow_reboot | bool and not ansible_check_mode and __gpu_host_binding.reboot_required
  ansible.builtin.include_tasks: reboot.yml

- name: Report that a reboot is due
  ansible.builtin.debug:
    msg: >-
      A reboot is due: {{ __gpu_host_binding.reboot_reasons | join('; ') }}.
      {{ 'A real run reboots the node.' if gpu_host_allow_reboot | bool
         else 'Reboot the node and run this again, or set gpu_host_allow_reboot.' }}
  changed_when: true
  when: __gpu_host_binding.reboot_required

- name: Prepare the device nodes and driver libraries
  ansible.builtin.systemd_service:
    name: gpufleet-gpus.service
    enabled: true
    state: "{{ 'restarted' if __gpu_host_binding is changed or __gpu_host_files is changed else 'started' }}"
    daemon_reload: "{{ __gpu_host_files is changed }}"
  when:
    - "'nvidia' in __gpu_host_binding.devices.values()"
    - not __gpu_host_binding.reboot_required
    - not (ansible_check_mode and __gpu_host_files is changed)
