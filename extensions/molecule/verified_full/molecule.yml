---
prerun: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/hosts.yml
  cfg:
    connection:
      pipelining: true
  playbooks:
    create: ${GPUFLEET_LAB}/molecule/create.yml
    converge: ${GPUFLEET_LAB}/molecule/converge.yml
    destroy: ${GPUFLEET_LAB}/molecule/destroy.yml
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
verifier:
  name: testinfra
  options:
    durations: "10"
    v: true
