---
all:
  vars:
    guest_state: "{{ lookup('ansible.builtin.env', 'GPUFLEET_LAB') | dirname | dirname }}/build/guest"
    guest_node_0: {numa_node: 0, vendor: "1234"}
    guest_node_1: {numa_node: 1, vendor: "1234"}
  children:
    guest:
      children:
        gpu_hosts:
        sglang_servers:
      vars:
        ansible_python_interpreter: /usr/bin/python3
        ansible_ssh_common_args: -F {{ (guest_state ~ '/ssh_config') | quote }}
        # Emulation on a busy machine is slow.
        ansible_ssh_timeout: 120
