#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: _status_table
short_description: Print and publish the services of several hosts
description: Private to this collection. It may change in any release.
author: gpufleet.inference contributors (@gpufleet)
options:
  hosts: {description: What each host has said of its services., type: dict, required: true}
"""

EXAMPLES = r"""
- name: Show one host
  gpufleet.inference._status_table: {hosts: {llm1: "{{ found }}"}}
"""
RETURN = ""
