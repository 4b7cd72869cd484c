---
- name: remove | Find the containers that cannot start without the boot unit
  ansible.builtin.find:
    paths: /etc/pve/local/lxc
    patterns: "*.conf"
    contains: .*(gpufleet-container-gpus|gpufleet-node/driver)
  register: __gpu_host_containers

- name: remove | Say why the boot unit stays
  ansible.builtin.debug:
    msg: gpufleet-gpus.service stays for {{ __gpu_host_containers.files | map(attribute='path') | join(', ') }}
  when: __gpu_host_containers.matched > 0

- name: remove | Delete the boot unit, its scripts and the driver folder
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ ['/etc/systemd/system/multi-user.target.wants/gpufleet-gpus.service', '/var/lib/gpufleet-node'] + __gpu_host_paths }}"
  when: __gpu_host_containers.matched == 0
  register: __gpu_host_removed

- name: remove | Make systemd forget the unit  # noqa: no-handler
  ansible.builtin.systemd_service:
    daemon_reload: true
  when: __gpu_host_removed is changed
