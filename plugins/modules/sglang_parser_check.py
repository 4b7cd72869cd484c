#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_parser_check
short_description: Prove that an SGLang server separates reasoning and structures tool calls
version_added: 0.1.0
description:
  - Switches thinking on the way the parser's family needs, asks for two tool calls in one answer, streamed and not,
    checks their arguments against the schema, and sends a tool result back. No markup may leak into either field.
  - A check fails only when its fault keeps coming back. A token limit or a weak model makes it inconclusive, which
    gives a warning.
  - Run it against the address that clients use too, since a gateway can change the result.
author: gpufleet.inference contributors (@gpufleet)
extends_documentation_fragment:
  - gpufleet.inference._attributes
  - gpufleet.inference._server
attributes:
  check_mode: {support: full, details: The requests are sent in check mode too.}
options:
  reasoning_parser:
    description:
      - The reasoning parser that the server should have. V(none) leaves reasoning unchecked.
      - Another parser that works gives a warning.
      - V(auto) takes the one that the server reports, and fails on leaking markup even if it reports none.
    type: str
    default: auto
  tool_call_parser:
    description: The tool-call parser that the server should have, or V(auto) or V(none) as for O(reasoning_parser).
    type: str
    default: auto
  skip:
    description: Checks to leave out.
    type: list
    elements: str
    choices: [reasoning, reasoning_streamed, tool_calls, tool_calls_streamed, tool_result, long_arguments]
    default: []
  max_tokens: {description: "The most tokens that one answer may take, thinking included.", type: int, default: 2048}
seealso:
  - module: gpufleet.inference.sglang_health
  - module: gpufleet.inference.model_info
"""

EXAMPLES = r"""
- name: Check both Kimi parsers
  gpufleet.inference.sglang_parser_check:
    url: http://127.0.0.1:30000
    api_key: "{{ vault_sglang_key }}"
    reasoning_parser: kimi_k2
    tool_call_parser: kimi_k2
"""

RETURN = r"""
checks:
  description: Each check that applies to the server, in the form that M(gpufleet.inference.sglang_health) returns.
  returned: unless an option is refused
  type: list
  elements: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._checks.expectations import EXPECT_OPTIONS, HEALTH_CHECKS, PARSER_CHECKS
from ..module_utils._checks.standalone import SERVER_OPTIONS, check_and_exit


def main() -> None:
    options = SERVER_OPTIONS | {
        "reasoning_parser": {"type": "str", "default": "auto"},
        "tool_call_parser": {"type": "str", "default": "auto"},
        "skip": EXPECT_OPTIONS["skip"] | {"choices": list(PARSER_CHECKS)},
        "max_tokens": EXPECT_OPTIONS["max_tokens"],
    }
    check_and_exit(AnsibleModule(options, supports_check_mode=True), leave_out=HEALTH_CHECKS)


if __name__ == "__main__":
    main()
