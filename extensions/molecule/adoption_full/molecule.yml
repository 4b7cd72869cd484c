---
# Real SGLang. The tests boot hosts of their own.
prerun: false
ansible: {}
scenario:
  test_sequence: [verify]
verifier:
  name: testinfra
  options:
    durations: "10"
    v: true
