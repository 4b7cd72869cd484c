---
__gpu_host_paths:
  - /usr/local/sbin/gpufleet-prepare-driver
  - /usr/local/sbin/gpufleet-container-gpus
  - /etc/systemd/system/gpufleet-gpus.service
__gpu_host_ceph_is_whole: >-
  [ -e /etc/ceph/ceph.conf ] && health=$(timeout 20 ceph health detail) &&
  ! echo "$health" | grep -E 'MON_DOWN|OSD_DOWN|PG_AVAILABILITY|PG_DEGRADED'
