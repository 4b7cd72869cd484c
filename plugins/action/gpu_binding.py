# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from ..plugin_utils._follower import FollowingAction


class ActionModule(FollowingAction):
    """Only to point out misspelt variables, which a module cannot see."""

    MODULE = "gpufleet.inference.gpu_binding"
