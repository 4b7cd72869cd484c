---
- name: bind | Give each GPU its driver
  gpufleet.inference.gpu_binding:
    nvidia: "{{ gpu_host_nvidia }}"
    vfio: "{{ gpu_host_vfio }}"
    sev_snp: "{{ gpu_host_sev_snp }}"
    kernel_parameters: "{{ gpu_host_kernel_parameters }}"
    allow_console: "{{ gpu_host_allow_console }}"
    live: "{{ __gpu_host_live }}"
    state: "{{ gpu_host_state }}"
  register: __gpu_host_binding
