---
sglang_services:
  - name: qwen
    model: /models/Qwen3.5-122B-A10B
    version: 1.0.1
    host: 0.0.0.0
    # From the credential.
    api_key: "{{ sglang_api_key }}"
    args:
      served-model-name: qwen
      tp-size: 4

sglang_compare_variants:
  current: {}
  speculative:
    args:
      speculative-algorithm: NEXTN
      speculative-num-steps: 4
      speculative-eagle-topk: 1
      speculative-num-draft-tokens: 5
