#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_unchanged
short_description: Tell quickly that a host's services need nothing
version_added: 0.1.0
author: gpufleet.inference contributors (@gpufleet)
description:
  - M(gpufleet.inference.sglang_service) calls it first, since it takes far less time to pack and send. Playbooks do
    not need it.
extends_documentation_fragment: gpufleet.inference._attributes
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  services:
    description: As for M(gpufleet.inference.sglang_service).
    type: list
    elements: dict
    required: true
  runtime:
    description: The runtime options of those services.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Ask whether a rollout would do nothing
  gpufleet.inference.sglang_unchanged:
    services: "{{ sglang_services }}"
"""

RETURN = r"""
services:
  description: As from M(gpufleet.inference.sglang_service).
  returned: if there is nothing to do and nothing to report
  type: list
  elements: dict
"""

from ..module_utils._jobs.report import Report
from ..module_utils._rollout import idle
from ..module_utils._rollout.discreet import DiscreetModule


def main() -> None:
    module = DiscreetModule(
        argument_spec={
            "services": {"type": "list", "elements": "dict", "required": True},
            "runtime": {"type": "dict", "default": {}},
        },
        supports_check_mode=True,
    )
    report = Report()
    result = report.outcome_of(lambda: idle.unchanged(module.params, report) or {})
    # A refusal is the full module's to explain.
    module.exit_json(**(result if "services" in result else {}))


if __name__ == "__main__":
    main()
