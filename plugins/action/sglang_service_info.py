# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from ..plugin_utils._follower import FollowingAction


class ActionModule(FollowingAction):
    MODULE = "gpufleet.inference.sglang_service_info"
