#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_gateway_worker
short_description: Add, drain and remove the workers of the SMG gateway
version_added: 0.1.0
author: gpufleet.inference contributors (@gpufleet)
description:
  - Runs as root on the host of a gateway that M(gpufleet.inference.sglang_gateway) installed, and finds its keys there.
  - Changes need no restart and outlast one. The module returns when the gateway has acted on them.
  - Workers that are not named stay as they are, except that it finishes a replacement of the gateway's key.
extends_documentation_fragment: gpufleet.inference._attributes
attributes:
  check_mode:
    support: partial
    details: Compares with the stored list of workers, and asks neither the gateway nor a worker.
options:
  workers:
    description: The workers to change.
    type: list
    elements: dict
    required: true
    suboptions:
      name: {description: What the worker is known by. The rollout uses C(HOST/SERVICE)., type: str, required: true}
      url:
        description:
          - Its address as seen from the gateway. Other names of that address are forgotten once it is V(present).
          - If left out, it keeps the one it has. An unknown name then gets a warning, or is refused for V(drained).
        type: str
      state:
        description:
          - V(present) fails unless the gateway comes to use the worker.
          - V(known) adds a worker that the gateway has not heard of, even one that is down, and changes no other.
          - V(drained) prepares for a restart. The worker gets no new requests; or, if it is its model's only one,
            requests are held for it. V(present) ends either.
          - V(absent) forgets it. Requests that are running finish.
        type: str
        choices: [present, known, drained, absent]
        default: present
      min_replicas:
        description: Refuse to drain or remove a live worker unless so many others of its model are live.
        type: int
        default: 0
      replicas:
        description: Workers that count as its replicas even though they serve under another model name.
        type: list
        elements: str
        default: []
      hold:
        description: Set to V(false) if another model will answer at its address. V(drained) then never holds requests.
        type: bool
        default: true
        version_added: 0.2.0
      checks:
        description:
          - Checks to run on this very worker through the gateway, once it is V(present).
          - One of several replicas that fails them stays out, and is given them again when it is next V(present).
        type: list
        elements: str
        choices: [generation, reasoning, reasoning_streamed, tool_calls, tool_calls_streamed, tool_result,
                  long_arguments]
        default: []
  complete:
    description: These are all workers that will get a new key. While one is being replaced, any other is refused.
    type: bool
    default: false
    version_added: 0.2.0
  timeout: {description: Seconds that the gateway gets for each change., type: float, default: 60}
"""

EXAMPLES = r"""
- name: Take a server out for maintenance, if two others can carry its model
  gpufleet.inference.sglang_gateway_worker:
    workers:
      - {name: llm1/qwen, state: drained, min_replicas: 2}

- name: Bring it back, and ask it a question through the gateway
  gpufleet.inference.sglang_gateway_worker:
    workers:
      - {name: llm1/qwen, url: "http://192.0.2.11:30000", checks: [generation]}
"""

RETURN = r"""
workers:
  description: The workers that were named and that the gateway knows. Empty in check mode.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: Its name., type: str}
    url: {description: Its address., type: str}
    model: {description: The model name that clients must ask for., type: str}
    status: {description: "V(out), V(held), V(parked), V(unreachable), or SMG's word, such as V(ready).", type: str}
    checks: {description: The outcomes of the checks., type: list, elements: dict}
"""

from ..module_utils._checks.expectations import THROUGH_GATEWAY
from ..module_utils._gateway import membership
from ..module_utils._module import QuietModule


def main() -> None:
    worker = {
        "name": {"type": "str", "required": True},
        "url": {"type": "str"},
        "state": {"type": "str", "choices": ["present", "known", "drained", "absent"], "default": "present"},
        "min_replicas": {"type": "int", "default": 0},
        "replicas": {"type": "list", "elements": "str", "default": []},
        "hold": {"type": "bool", "default": True},
        "checks": {"type": "list", "elements": "str", "choices": list(THROUGH_GATEWAY), "default": []},
    }
    module = QuietModule(
        argument_spec={
            "workers": {"type": "list", "elements": "dict", "required": True, "options": worker},
            "complete": {"type": "bool", "default": False},
            "timeout": {"type": "float", "default": 60},
        },
        supports_check_mode=True,
    )
    module.answer(lambda report: membership.converge(module.params, report, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
