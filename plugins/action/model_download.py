# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from typing import Any

from ..plugin_utils._follower import FollowingAction


class ActionModule(FollowingAction):
    """Calls the module until it has finished. It is no job on the host, whose lock would hold up rollbacks."""

    def _obtain_result(self) -> dict[str, Any]:
        result: dict[str, Any] = {}
        while True:
            result |= self._call(self._task.action, self._task.args)
            if result.pop("finished", True):
                return result
            self._show(result.pop("msg"))
