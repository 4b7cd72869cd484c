---
# Kimi K2.6 with DDTree speculation. Only the patched fork in this interpreter knows those flags.
sglang_services:
  - name: k26-ddtree
    model: /models/Kimi-K2.6
    python: /root/ml-env/bin/python3
    user: root
    host: 0.0.0.0
    api_key: "{{ vault_sglang_key }}"
    reasoning_parser: kimi_k2
    tool_call_parser: kimi_k2
    args:
      tp-size: 8
      trust-remote-code: true
      context-length: 32768
      speculative-algorithm: DDTREE
      speculative-draft-model-path: /models/Kimi-K2.6-draft
      speculative-ddtree-budget: 16
