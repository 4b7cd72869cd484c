---
# Every test boots and deploys a host of its own.
prerun: false
ansible: {}
scenario:
  test_sequence: [verify]
verifier:
  name: testinfra
  options:
    numprocesses: "3"
    v: true
