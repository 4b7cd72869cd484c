# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from typing import Any

from ..plugin_utils._follower import FollowingAction


class ActionModule(FollowingAction):
    def _obtain_result(self) -> dict[str, Any]:
        return self._transact(self._task.args)
