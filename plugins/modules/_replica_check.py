#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: _replica_check
short_description: Fail unless models can spare some of their replicas
description: Private to this collection. It may change in any release.
author: gpufleet.inference contributors (@gpufleet)
options:
  models:
    description: The models that are about to lose replicas.
    type: list
    elements: dict
    required: true
    suboptions:
      name: {description: The model's name., type: str, required: true}
      leaving: {description: The URLs of the replicas that will stop., type: list, elements: str, required: true}
      staying: {description: Those of the others., type: list, elements: str, required: true}
      min_replicas: {description: How many of the others must be live., type: int, required: true}
"""

EXAMPLES = r"""
- name: Count the replicas
  gpufleet.inference._replica_check: {models: "{{ losing }}"}
"""
RETURN = ""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._errors import Failure
from ..module_utils._gateway import replicas


def main() -> None:
    model = {
        "name": {"type": "str", "required": True},
        "leaving": {"type": "list", "elements": "str", "required": True},
        "staying": {"type": "list", "elements": "str", "required": True},
        "min_replicas": {"type": "int", "required": True},
    }
    module = AnsibleModule(
        argument_spec={"models": {"type": "list", "elements": "dict", "required": True, "options": model}},
        supports_check_mode=True,
    )
    try:
        for each in module.params["models"]:
            replicas.require_spare(each["name"], each["leaving"], each["staying"], each["min_replicas"])
    except Failure as failure:
        module.fail_json(msg=str(failure))
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
