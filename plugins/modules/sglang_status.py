#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_status
short_description: Print the services of several hosts as one table
description:
  - Used by the playbook C(status). Runs on the controller.
  - Also publishes the rows as the statistic C(sglang_status), as M(ansible.builtin.set_stats) does.
version_added: 0.1.0
author: gpufleet.inference contributors (@gpufleet)
extends_documentation_fragment: gpufleet.inference._attributes
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  hosts:
    description: For each host's name, the result of M(gpufleet.inference.sglang_service_info).
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Show one host
  gpufleet.inference.sglang_status:
    hosts:
      llm1: "{{ found }}"
"""

RETURN = ""
