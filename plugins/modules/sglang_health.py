#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_health
short_description: Prove that an SGLang server gives sane answers
version_added: 0.1.0
description:
  - Asks a known question, sends a prompt of up to 10,000 tokens twice and four requests at once, and checks that the
    same process serves afterwards. Reports the KV pool, the accept length of speculation and the speed.
  - A check fails only when its fault keeps coming back. A token limit or a weak model makes it inconclusive, which
    gives a warning.
  - These requests are meant to bring out crashes. On a busy server, consider O(skip).
author: gpufleet.inference contributors (@gpufleet)
extends_documentation_fragment:
  - gpufleet.inference._attributes
  - gpufleet.inference._server
attributes:
  check_mode: {support: full, details: The requests are sent in check mode too.}
options:
  skip:
    description: Checks to leave out.
    type: list
    elements: str
    choices: [generation, api_key, kv_pool, long_prompt, parallel, speculation, speed, prompts, sampling, json_schema,
              image, lora]
    default: []
  max_tokens: {description: The most tokens that one answer may take., type: int, default: 2048}
  min_kv_tokens:
    description: The smallest acceptable KV pool. Without it, only a pool far below the context length fails.
    type: int
  min_accept_length: {description: The fewest acceptable tokens per step of speculative decoding., type: float}
  min_tokens_per_second: {description: The lowest acceptable decoding speed of one request., type: float}
  prompts:
    description: Your own prompts, each with O(prompts[].contains), O(prompts[].matches) or both.
    type: list
    elements: dict
    default: []
    suboptions:
      prompt: {description: The user's message., type: str, required: true}
      contains: {description: "Text that the answer must contain, in any case.", type: str}
      matches: {description: A Python regular expression that must be found in the answer., type: str}
seealso:
  - module: gpufleet.inference.sglang_parser_check
"""

EXAMPLES = r"""
- name: Check the server, its KV pool and one answer of our own
  gpufleet.inference.sglang_health:
    url: http://127.0.0.1:30000
    api_key: "{{ vault_sglang_key }}"
    min_kv_tokens: 200000
    prompts:
      - prompt: What is 17 * 23?
        contains: "391"
"""

RETURN = r"""
checks:
  description: Each check that applies to the server, in the order run.
  returned: unless an option is refused
  type: list
  elements: dict
  contains:
    name: {description: The name of the check., type: str}
    status: {description: "V(passed), V(failed) or V(inconclusive).", type: str}
    message: {description: What was found., type: str}
    answer: {description: An excerpt of the answer that decided it., type: str}
    value: {description: "The figure, where the check measures one.", type: float}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._checks.expectations import EXPECT_OPTIONS, HEALTH_CHECKS, PARSER_CHECKS
from ..module_utils._checks.standalone import SERVER_OPTIONS, check_and_exit


def main() -> None:
    options = SERVER_OPTIONS | EXPECT_OPTIONS | {"skip": EXPECT_OPTIONS["skip"] | {"choices": list(HEALTH_CHECKS)}}
    del options["min_speed_ratio"]  # There is no last revision to compare with.
    check_and_exit(AnsibleModule(options, supports_check_mode=True), leave_out=PARSER_CHECKS)


if __name__ == "__main__":
    main()
