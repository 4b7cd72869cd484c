#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_service_info
short_description: Describe every SGLang service on a host, ours or not
description:
  - Changes nothing, and sends a server only requests that do not reach its GPUs. Needs root.
version_added: 0.1.0
author: gpufleet.inference contributors (@gpufleet)
extends_documentation_fragment: gpufleet.inference._attributes
attributes:
  diff_mode: {support: N/A}
options:
  services:
    description: The inventory's services, as for M(gpufleet.inference.sglang_service), to compare the host with.
    type: list
    elements: dict
    default: []
  runtime: {description: The runtime options of those services., type: dict, default: {}}
"""

EXAMPLES = r"""
- name: See what runs
  gpufleet.inference.sglang_service_info:
  register: found
"""

RETURN = r"""
services:
  description: One entry for each service. What cannot be known is null.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: Its name., type: str}
    unit: {description: The unit that it answers to., type: str}
    managed: {description: Whether this collection deploys it., type: bool}
    state: {description: 'Such as running, stopped, failed or not deployed.', type: str}
    pid: {description: Its main process., type: int}
    ready: {description: Whether it takes requests., type: bool}
    load: {description: The numbers of C(running) and C(waiting) requests., type: dict}
    version: {description: Its SGLang version., type: str}
    model: {description: Its model., type: str}
    served_model_name: {description: The name under which it lists the model., type: str}
    host: {description: The address it listens on., type: str}
    port: {description: Its port., type: int}
    url: {description: Its address as seen from its host., type: str}
    gpus: {description: The GPUs it occupies., type: list, elements: str}
    reasoning_parser: {description: Its reasoning parser., type: str}
    tool_call_parser: {description: Its tool-call parser., type: str}
    speculation: {description: Its speculative algorithm., type: str}
    revision: {description: The live revision., type: int}
    verified_at: {description: 'When it was last verified, in seconds since 1970.', type: float}
    verification:
      description: The worst outcome of that verification, or V(outdated) if it does not hold for what serves now.
      type: str
    matches_unit: {description: Whether the process is what its unit would start., type: bool}
    matches_inventory: {description: Whether a rollout would leave it alone., type: bool}
    notes: {description: 'Differences, edits by hand and hazards.', type: list, elements: str}
"""

from ..module_utils._module import QuietModule
from ..module_utils._operations import status
from ..module_utils._report import Report
from ..module_utils._service import options, service


def main() -> None:
    module = QuietModule(
        argument_spec={
            "services": {"type": "list", "elements": "dict", "default": []},
            "runtime": {"type": "dict", "default": {}},
        },
        supports_check_mode=True,
    )

    def describe(report: Report) -> object:
        given = options.validated(module.params)
        return {"services": status.rows(service.parse_all(given["services"], given["runtime"]), report)}

    module.answer(describe)


if __name__ == "__main__":
    main()
