#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_adopt
short_description: Write the inventory that describes a host's SGLang units as they are
description:
  - Reads hand-written units from systemd and from their processes, and edits made by hand to this collection's own.
    Changes nothing on the host. Needs root there.
  - Writes C(host_vars/HOST/sglang.yml) on the controller and, if there are secrets, C(vault.yml) beside it, to be
    encrypted with C(ansible-vault). Never writes over a file.
version_added: 0.1.0
author: gpufleet.inference contributors (@gpufleet)
extends_documentation_fragment: gpufleet.inference._attributes
options:
  dest:
    description: The folder on the controller that gets, or is, the folder C(host_vars).
    type: path
    required: true
"""

EXAMPLES = r"""
- name: Describe what runs
  gpufleet.inference.sglang_adopt:
    dest: adopted
"""

RETURN = r"""
adopted:
  description: The names of the services in the inventory.
  returned: success
  type: list
  elements: str
declined:
  description: The units and processes that were left out.
  returned: success
  type: list
  elements: str
findings:
  description: Hazards, what will differ after a first change, and why a unit was declined.
  returned: success
  type: list
  elements: str
files:
  description: The files on the controller.
  returned: success
  type: list
  elements: str
"""

from ..module_utils._adoption import inventory
from ..module_utils._errors import Failure
from ..module_utils._module import QuietModule, require_root_and_systemd
from ..module_utils._report import Report


def main() -> None:
    module = QuietModule(argument_spec={"dest": {"type": "path", "required": True}}, supports_check_mode=True)
    report = Report()
    try:
        require_root_and_systemd()
        module.exit_json(**inventory.describe(report))
    except Failure as failure:
        module.fail_json(msg=report.redact(str(failure)))


if __name__ == "__main__":
    main()
