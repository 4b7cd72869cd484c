---
argument_specs:
  main:
    short_description: Measure variants of a service and return to the original
    description: The role behind the playbook C(gpufleet.inference.compare). It reads the C(sglang) role's variables too.
    options:
      sglang_compare_variants:
        description:
          - The options that each variant changes, by its name. An empty variant is the service as it is.
          - C(args), C(env), C(unit) and C(expect) are merged by key, and a null removes a key.
        type: dict
        required: true
      sglang_compare_service:
        description: The service to vary. Needed only where several are started.
        type: str
        default: ""
      sglang_compare_concurrency:
        description: The numbers of clients.
        type: list
        elements: int
        default: [1, 4, 16, 64]
      sglang_compare_benchmark:
        description: Options of M(gpufleet.inference.sglang_benchmark).
        type: dict
        default: {}
        options:
          rounds:
            description: How often each concurrency is measured.
            type: int
          input_tokens:
            description: The length of the built-in prompts.
            type: int
          output_tokens:
            description: The length of every answer.
            type: int
          prompts:
            description: Your own user messages, in place of the built-in ones.
            type: list
            elements: str
          timeout:
            description: Seconds that one request may take.
            type: float
      sglang_compare_output:
        description: The folder on the controller for the reports. By default C(compare) in the working directory.
        type: path
