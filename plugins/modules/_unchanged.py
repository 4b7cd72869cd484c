#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: _unchanged
short_description: Tell quickly that a host's services need nothing
description: Private to this collection. It may change in any release.
author: gpufleet.inference contributors (@gpufleet)
options:
  services: {description: As for M(gpufleet.inference.sglang_service)., type: list, elements: dict, required: true}
  runtime: {description: The runtime options of those services., type: dict, default: {}}
"""

EXAMPLES = r"""
- name: Ask whether a rollout would do nothing
  gpufleet.inference._unchanged: {services: "{{ sglang_services }}"}
"""
RETURN = ""

from ..module_utils._module import QuietModule
from ..module_utils._operations import idle
from ..module_utils._service import options
from ..module_utils._service.request import Request


def main() -> None:
    module = QuietModule(
        argument_spec={
            "services": {"type": "list", "elements": "dict", "required": True},
            "runtime": {"type": "dict", "default": {}},
        },
        supports_check_mode=True,
    )
    module.answer(lambda report: idle.unchanged(Request(**options.validated(module.params)), report) or {})


if __name__ == "__main__":
    main()
