---
argument_specs:
  main:
    short_description: The first pass of the playbooks rollout, rollback and verify
    description:
      - Compares, fetches and validates on every host of the play, and plans the batches. Use it through the playbooks.
      - Each value may also be given as text, as a survey gives it.
    options:
      sglang_group:
        description: The fleet, as a group or a pattern. V(sglang_servers) if left out. Narrow a run with C(--limit).
        type: str
      sglang_gateway_group:
        description: The group of its gateways. V(sglang_gateways) if left out.
        type: str
      sglang_batch_size:
        description: The most hosts to change at once after the canary, as a number or a percentage. V(1) if left out.
        type: str
      sglang_min_replicas:
        description:
          - How many other replicas of a model must be live for one on this host to be taken out.
          - If left out, V(1) for a model with several replicas, and V(0) for a model with one.
        type: raw
      sglang_revert_on_failure:
        description: After a failure, also roll back the hosts that this run has already changed.
        type: bool
      sglang_address:
        description: The address at which gateways and other servers reach this host. C(ansible_host) if left out.
        type: str
