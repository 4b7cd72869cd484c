---
argument_specs:
  main:
    short_description: Roll out, roll back or verify a host's SGLang servers
    description:
      - Runs one transaction for all of a host's services, and registers its result as C(sglang_result).
      - Runtimes are built as the C(sglang_runtime_*) variables of the role C(sglang_runtime) say.
    options:
      sglang_services:
        description: The services, each with the options of M(gpufleet.inference.sglang_service).
        type: list
        elements: raw
        default: []
      sglang_only:
        description: Act only on the services with these names.
        type: list
        elements: str
        default: []
      sglang_force:
        description:
          - Try a configuration again that failed or was rolled back, or change a service that has no way back.
          - Also overwrite edits made by hand to the services that O(sglang_only) names.
        type: bool
        default: false
      sglang_operation:
        description: What to do, V(apply) if left out. V(prepare) only fetches and validates. The playbooks choose their own.
        type: str
        choices: [apply, prepare, rollback, try, verify]
