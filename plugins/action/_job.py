# SPDX-License-Identifier: GPL-3.0-or-later
"""meta/runtime.yml sends the modules here that need no action of their own."""

from __future__ import annotations

from ..plugin_utils._follower import FollowingAction as ActionModule

__all__ = ["ActionModule"]
