---
# Kimi K2.5 INT4 on eight PCIe GPUs, with an EAGLE-3 chain and a KV cache tier in host memory.
# Speculation overlaps with scheduling ("spec v2") by default.
sglang_services:
  - name: kimi
    model: /models/Kimi-K2.5
    version: 1.0.1
    host: 0.0.0.0
    api_key: "{{ vault_sglang_key }}"
    reasoning_parser: kimi_k2
    tool_call_parser: kimi_k2
    args:
      tp-size: 8
      trust-remote-code: true
      mem-fraction-static: 0.88
      speculative-algorithm: EAGLE3
      speculative-draft-model-path: /models/kimi-k2.5-eagle3
      speculative-num-steps: 3
      speculative-eagle-topk: 1
      speculative-num-draft-tokens: 4
      enable-hierarchical-cache: true
      hicache-ratio: 2.0
