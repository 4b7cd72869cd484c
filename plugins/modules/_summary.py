#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: _summary
short_description: Print and publish the summary of a rollout
description: Private to this collection. It may change in any release.
author: gpufleet.inference contributors (@gpufleet)
options:
  rollout: {description: The rollout's state., type: dict, required: true}
"""

EXAMPLES = r"""
- name: Show what happened
  gpufleet.inference._summary: {rollout: "{{ state }}"}
"""
RETURN = ""
