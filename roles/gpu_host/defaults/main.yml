---
gpu_host_nvidia: []
gpu_host_vfio: []
gpu_host_sev_snp: false
gpu_host_kernel_parameters: []
gpu_host_live: true
gpu_host_allow_console: false
gpu_host_allow_reboot: false
gpu_host_reboot_timeout: 1800
gpu_host_state: present
