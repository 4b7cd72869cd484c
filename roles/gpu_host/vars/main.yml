---
__gpu_host_paths:
  - /usr/local/sbin/gpufleet-prepare-driver
  - /usr/local/sbin/gpufleet-container-gpus
  - /etc/systemd/system/gpufleet-gpus.service
