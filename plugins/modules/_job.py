#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: _job
short_description: Wait for the events and the outcome of work that runs detached
description: Private to this collection. It may change in any release.
author: gpufleet.inference contributors (@gpufleet)
options:
  job: {description: The job's name., type: str, required: true}
  after: {description: How many events have been seen already., type: int, default: 0}
"""

EXAMPLES = r"""
- name: Wait for news
  gpufleet.inference._job: {job: run-00000000052813377402}
"""
RETURN = ""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._jobs.job import Job


def main() -> None:
    module = AnsibleModule(
        argument_spec={"job": {"type": "str", "required": True}, "after": {"type": "int", "default": 0}},
        supports_check_mode=True,
    )
    news = Job(module.params["job"]).news(module.params["after"], collect=not module.check_mode)
    module.exit_json(changed=False, **news)


if __name__ == "__main__":
    main()
