---
prerun: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${GPUFLEET_LAB}/../guest/molecule/connection.yml
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/hosts.yml
  cfg:
    connection:
      pipelining: true
  playbooks:
    create: ${GPUFLEET_LAB}/../guest/molecule/create.yml
    destroy: ${GPUFLEET_LAB}/../guest/molecule/destroy.yml
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
verifier:
  name: testinfra
  options:
    durations: "10"
    v: true
