---
# Qwen3.5 with its built-in multi-token prediction, in a container on the four GPUs of NUMA node 0.
gpu_container_node: pve1
gpu_container_vmid: 200
gpu_container_gpus: {numa_node: 0}
# The address that its name resolves to. Without this it asks DHCP.
gpu_container_network: ip=192.0.2.20/24,gw=192.0.2.1
gpu_container_mounts: [{source: /tank/models, path: /models}]

sglang_services:
  - name: qwen
    model: /models/Qwen3.5-122B-A10B
    version: 1.0.1
    host: 0.0.0.0
    api_key: "{{ vault_sglang_key }}"
    args:
      tp-size: 4
      speculative-algorithm: NEXTN
      speculative-num-steps: 4
      speculative-eagle-topk: 1
      speculative-num-draft-tokens: 5
    env:
      NCCL_P2P_DISABLE: 1
