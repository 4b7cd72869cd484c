# SPDX-License-Identifier: GPL-3.0-or-later
"""A module states its `support` only where it differs from these."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Can run in check mode and predict the result without changing the target.
    support: full
  diff_mode:
    description: Returns what changed, or would change, in diff mode.
    support: none
"""
