---
gpu_hosts:
  hosts:
    pve1:
      gpu_host_nvidia: "{{ guest_node_1 }}"
      gpu_host_vfio: "{{ guest_node_0 }}"
      gpu_host_sev_snp: true
