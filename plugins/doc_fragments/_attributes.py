# SPDX-License-Identifier: GPL-3.0-or-later
"""Private to this collection. Each module states its own `support` level."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Can run in check mode and predict the result without changing the target.
  diff_mode:
    description: Returns what changed, or would change, in diff mode.
"""
