---
- name: reboot | See whether the node is part of a whole Ceph cluster
  ansible.builtin.command:
    argv: [sh, -c, "{{ __gpu_host_ceph_is_whole }}"]
  register: __gpu_host_ceph
  changed_when: false
  failed_when: false

- name: reboot | Reboot the node
  ansible.builtin.reboot:
    msg: Rebooting to bind GPUs
    reboot_timeout: "{{ gpu_host_reboot_timeout }}"
    # The next node must not go down before this one is back in its cluster. pve-guests itself waits for quorum.
    test_command: >-
      jobs=$(systemctl list-jobs --no-legend pve-guests.service) && [ -z "$jobs" ]
      {{ '&& ' ~ __gpu_host_ceph_is_whole if __gpu_host_ceph.rc == 0 else '' }}

# Moving a card now would hide a binding that does not survive a boot.
- name: reboot | Read the bindings that the boot gave
  ansible.builtin.import_tasks: bind.yml
  vars:
    __gpu_host_live: false

- name: reboot | Reboot again if the first boot only turned the IOMMU on
  ansible.builtin.include_tasks: reboot.yml
  vars:
    __gpu_host_second_boot: true
  when: __gpu_host_binding is changed and __gpu_host_binding.reboot_required and __gpu_host_second_boot is undefined

- name: reboot | Verify the bindings
  ansible.builtin.assert:
    that: not __gpu_host_binding.reboot_required
    fail_msg: >-
      The node rebooted, but {{ __gpu_host_binding.reboot_reasons | join('; ') }}.
      Check `dmesg`, and that `proxmox-boot-tool status` lists the partition that the node boots from.
    quiet: true
