#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_benchmark
short_description: Measure an SGLang server's throughput and latency at several concurrencies
version_added: 0.1.0
description:
  - At each concurrency, that many streaming clients send one request after another. One wave warms up, and each round
    then has at least two waves.
  - Prompts are prose, so that speculation works as it does for users, and begin differently, so that the prefix cache
    does not help. It needs no data set, tokenizer or SGLang installation.
  - The load competes with the server's other clients, and they with it. One failed request fails the task.
author: gpufleet.inference contributors (@gpufleet)
extends_documentation_fragment:
  - gpufleet.inference._attributes
  - gpufleet.inference._server
attributes:
  check_mode: {support: full, details: Checks the options and sends nothing.}
options:
  concurrency: {description: Numbers of clients from 1 to 512., type: list, elements: int, default: [1, 4, 16, 64]}
  rounds: {description: How often each concurrency is measured. The spread is between rounds., type: int, default: 3}
  input_tokens: {description: The length up to which the built-in prompts are padded., type: int, default: 512}
  output_tokens: {description: The exact length of every answer., type: int, default: 256}
  prompts:
    description: Your own user messages, in place of the built-in ones. Every round sends each of them.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Measure from one client to saturation
  gpufleet.inference.sglang_benchmark:
    api_key: "{{ vault_sglang_key }}"
    concurrency: [1, 8, 32, 128]
  register: benchmark
"""

RETURN = r"""
levels:
  description: One entry for each concurrency. Each figure has the C(median), C(low) and C(high) of the rounds.
  returned: success
  type: list
  elements: dict
  contains:
    concurrency: {description: The number of clients., type: int}
    requests: {description: The requests counted., type: int}
    input_tokens: {description: The mean length of a prompt., type: int}
    output_tokens: {description: The mean length of an answer., type: int}
    tokens_per_second: {description: Output tokens of all clients together., type: dict}
    ttft_ms: {description: The median time to the first token., type: dict}
    ttft_p95_ms: {description: Its 95th percentile., type: dict}
    itl_ms: {description: The median over requests of the mean time between tokens., type: dict}
    itl_p95_ms: {description: Its 95th percentile., type: dict}
    client_bound: {description: Whether this module used so much CPU that it may have been the limit., type: bool}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._benchmark.load import Workload, measure
from ..module_utils._checks.standalone import SERVER_OPTIONS, client_of
from ..module_utils._errors import Failure

WORKLOAD_OPTIONS = {
    "concurrency": {"type": "list", "elements": "int", "default": [1, 4, 16, 64]},
    "rounds": {"type": "int", "default": 3},
    "input_tokens": {"type": "int", "default": 512, "no_log": False},
    "output_tokens": {"type": "int", "default": 256, "no_log": False},
    "prompts": {"type": "list", "elements": "str", "default": []},
}


def main() -> None:
    module = AnsibleModule({**SERVER_OPTIONS, **WORKLOAD_OPTIONS}, supports_check_mode=True)
    try:
        client = client_of(module.params)
        workload = Workload(**{name: module.params[name] for name in WORKLOAD_OPTIONS})
        levels = [] if module.check_mode else measure(client, workload)
    except Failure as error:
        module.fail_json(msg=str(error))
    for level in levels:
        if level["client_bound"]:
            module.warn(f"At concurrency {level['concurrency']} the client was busy, so the server may be faster.")
    module.exit_json(changed=False, levels=levels)


if __name__ == "__main__":
    main()
