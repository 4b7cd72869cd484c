#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: _compare
short_description: Measure variants of a service
description: Private to this collection. It may change in any release.
author: gpufleet.inference contributors (@gpufleet)
options:
  services: {description: As for M(gpufleet.inference.sglang_service)., type: list, elements: dict, required: true}
  runtime: {description: The runtime options of those services., type: dict, default: {}}
  force: {description: Try variants again that have failed., type: bool}
  prune: {description: Remove unused runtimes at the end., type: bool}
  comparison: {description: The variables of the role C(sglang_compare)., type: dict, required: true}
"""

EXAMPLES = r"""
- name: Compare
  gpufleet.inference._compare: {services: "{{ sglang_services }}", comparison: "{{ options }}"}
"""
RETURN = ""
