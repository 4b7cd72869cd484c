#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_job
short_description: Follow work that runs detached on a host
version_added: 0.1.0
author: gpufleet.inference contributors (@gpufleet)
description:
  - The action plugins of this collection call it to show a rollout's phases as they happen. Playbooks do not need it.
  - A result that it has returned is not reported again by the next run.
extends_documentation_fragment: gpufleet.inference._attributes
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  job:
    description: The job's folder name under C(/run/gpufleet/runs).
    type: str
    required: true
  after:
    description: How many events have been seen already.
    type: int
    default: 0
"""

EXAMPLES = r"""
- name: Wait for news from a rollout
  gpufleet.inference.sglang_job:
    job: 5c1f0a9be2d4
"""

RETURN = r"""
events:
  description: The new events, each with its time, service, phase and message.
  returned: always
  type: list
  elements: dict
outcome:
  description: The job's result, or null while it runs.
  returned: always
  type: dict
"""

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
