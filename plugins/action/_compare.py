# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..plugin_utils._compare.comparison import Comparison
from ..plugin_utils._follower import FollowingAction
from ..plugin_utils._services import plain


class ActionModule(FollowingAction):
    def _obtain_result(self) -> dict[str, Any]:
        options = self._task.args["comparison"]
        if isinstance(variants := options["variants"], Mapping):
            as_written = {name: self._numerals.in_service(variant) for name, variant in variants.items()}
            self._task.args["comparison"] = {**options, "variants": as_written}
        given, host = plain(self._task.args), self._variables["inventory_hostname"]
        comparison = Comparison(host, given["services"], given["comparison"], self._module, self._show)
        return comparison.run(check_mode=self._task.check_mode)

    def _module(self, name: str, arguments: dict[str, Any], check_mode: bool) -> dict[str, Any]:
        self._task.check_mode, as_asked = check_mode, self._task.check_mode
        try:
            if name != "sglang_service":
                return self._call(f"gpufleet.inference.{name}", arguments)
            common = {key: value for key, value in self._task.args.items() if key in ("runtime", "force", "prune")}
            return self._announce(self._transact(common | arguments))
        finally:
            self._task.check_mode = as_asked
