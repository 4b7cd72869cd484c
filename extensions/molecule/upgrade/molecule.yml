---
# The stand-in engine behind the real gateway. The tests boot hosts of their own.
prerun: false
ansible: {}
scenario:
  test_sequence: [verify]
verifier:
  name: testinfra
  options:
    durations: "10"
    numprocesses: "2"
    v: true
