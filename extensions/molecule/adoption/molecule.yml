---
# Stand-ins. The tests boot hosts of their own.
prerun: false
ansible: {}
scenario:
  test_sequence: [verify]
verifier:
  name: testinfra
  options:
    durations: "10"
    numprocesses: "3"
    dist: loadfile
    v: true
