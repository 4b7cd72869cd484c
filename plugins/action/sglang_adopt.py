# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail

from ..plugin_utils._follower import FollowingAction
from ..plugin_utils._host_vars import render


class ActionModule(FollowingAction):
    def _obtain_result(self) -> dict[str, Any]:
        # The reply holds the keys, and at -vvv a connection prints its replies.
        context = self._connection._play_context
        context.no_log, no_log = True, context.no_log
        try:
            offer = self._call(self._task.action, self._task.args)
        finally:
            context.no_log = no_log
        if "entries" not in offer:
            return {"failed": True, "msg": offer.get("msg"), "module_stderr": offer.get("module_stderr", "")}
        self._show("\n".join(offer["findings"]))
        dest = Path(self._task.args["dest"]).expanduser().absolute()
        folder = (dest if dest.name == "host_vars" else dest / "host_vars") / self._variables["inventory_hostname"]
        files = {folder / name: text for name, text in render(offer["entries"]).items()} if offer["entries"] else {}
        new = _unwritten(files, folder)
        if new and not self._task.check_mode:
            folder.mkdir(parents=True, exist_ok=True)
            for path in new:
                mode = 0o600 if path.name == "vault.yml" else 0o644
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "w", encoding="utf-8") as file:
                    file.write(files[path])
        verb = "would be" if new and self._task.check_mode else "is"
        return {
            "changed": bool(new),
            "adopted": [entry["name"] for entry in offer["entries"]],
            "declined": offer["declined"],
            "findings": offer["findings"],
            "files": list(map(str, files)),
            "msg": f"the inventory {verb} in {', '.join(map(str, files))}" if files else "there is nothing to adopt",
        }


def _unwritten(files: dict[Path, str], folder: Path) -> list[Path]:
    # Ansible would read the folder and ignore such a file.
    shadowed = [Path(f"{folder}{suffix}") for suffix in ("", ".yml", ".yaml", ".json")]
    different = [path for path, text in files.items() if path.exists() and path.read_bytes() != text.encode()]
    if files and (in_the_way := [*filter(Path.is_file, shadowed), *different]):
        raise AnsibleActionFail(
            f"{in_the_way[0]} exists, so nothing was written: set sglang_adopt_dest to a new folder"
        )
    return [path for path in files if not path.exists()]
