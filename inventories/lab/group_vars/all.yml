---
ansible_python_interpreter: /usr/bin/python3

# The lab has no GPU, so SGLang gets a fixed list of CPU wheels in place of its own dependencies.
lab_requirements: "{{ lookup('ansible.builtin.env', 'GPUFLEET_LAB') }}/requirements"
sglang_runtime_packages: "{{ lookup('ansible.builtin.file', lab_requirements ~ '/common.txt').split() }}"
sglang_runtime_no_deps: true
sglang_runtime_wheelhouse: /lab/wheels
# Lab hosts share their runtimes, so none of them can tell that one is unused.
sglang_runtime_prune: false

# The `runtime` of a service with `version: 0.5.23`.
lab_runtime_0_5_23:
  packages: >-
    {{ sglang_runtime_packages + lookup('ansible.builtin.file', lab_requirements ~ '/extra-0.5.23.txt').split() }}

lab_cpu_args:
  device: cpu
  attention-backend: torch_native
  dtype: float32
  max-total-tokens: 4096
  context-length: 2048
  disable-overlap-schedule: true
  sleep-on-idle: true

lab_cpu_env:
  PYTHONPATH: /lab/shim
  SGLANG_USE_CPU_ENGINE: 1
  SGLANG_HOST_IP: 127.0.0.1
  GLOO_SOCKET_IFNAME: lo
  OMP_NUM_THREADS: 1
