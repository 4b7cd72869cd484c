#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_summary
short_description: End a rollout with its summary table
version_added: 0.1.0
author: gpufleet.inference contributors (@gpufleet)
description:
  - Used by the playbooks of this collection. Runs on the controller.
  - Prints one row for each service, and publishes the same as the statistic C(sglang), as
    M(ansible.builtin.set_stats) does.
extends_documentation_fragment: gpufleet.inference._attributes
attributes:
  check_mode:
    support: full
  diff_mode:
    support: none
options:
  rollout:
    description: The state that P(gpufleet.inference.fleet#lookup) keeps.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Show what happened
  gpufleet.inference.sglang_summary:
    rollout: "{{ hostvars.localhost.__sglang_rollout }}"
"""

RETURN = r"""
verdict:
  description: Why the run has to fail. Empty after a good one.
  returned: always
  type: str
"""
