# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from typing import Any

from ..plugin_utils._follower import FollowingAction


class ActionModule(FollowingAction):
    """It calls the module until that has finished. A job would hold the host's lock, and so hold up rollbacks."""

    def _obtain_result(self) -> dict[str, Any]:
        result: dict[str, Any] = {}
        while True:
            result |= self._call(self._task.action, self._task.args)
            if result.pop("finished", True):
                return result
            self._show(result.pop("msg"))
