---
argument_specs:
  main:
    short_description: Run the SMG gateway in front of the inventory's SGLang servers
    description:
      - See M(gpufleet.inference.sglang_gateway). Its workers are the services of the hosts in C(sglang_group).
      - A worker is removed only when its service is C(stopped) or C(absent).
    options:
      sglang_gateway_state: {description: Whether it should exist., type: str, choices: [present, absent], default: present}
      sglang_gateway_services:
        description: The names of the services to put behind it. If left out, all that it can reach.
        type: list
        elements: str
      sglang_gateway_version: {description: The SMG release. V(1.13.0) if left out., type: str}
      sglang_gateway_host: {description: The address to listen on. V(127.0.0.1) if left out., type: str}
      sglang_gateway_port: {description: V(30080) if left out., type: int}
      sglang_gateway_api_key:
        description: The clients' key. If left out, that of its workers, or else the one it has.
        type: str
      sglang_gateway_admin_key: {description: "The control plane's key. If left out, a random one.", type: str}
      sglang_gateway_allow_unauthenticated: {description: Allow listening beyond loopback without a key., type: bool}
      sglang_gateway_metrics_host: {description: The address of the metrics. V(127.0.0.1) if left out., type: str}
      sglang_gateway_metrics_port: {description: V(29000) if left out., type: int}
      sglang_gateway_hold_seconds:
        description: How long a request waits while its model's only replica is being changed. V(900) if left out.
        type: int
      sglang_gateway_args: {description: Further flags of SMG., type: dict}
      sglang_gateway_index_url: {description: The package index to install from., type: str}
      sglang_gateway_wheelhouse: {description: A folder of wheels on the host to use instead of any index., type: path}
