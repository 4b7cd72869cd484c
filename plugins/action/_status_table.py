# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._terminal import published, show, table

_MATCHES = {True: "same", False: "DIFFERS", None: None}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        found = {host: result.get("services") for host, result in self._task.args["hosts"].items()}
        rows = [_cells(host, service) for host, services in found.items() for service in services or ()]
        notes = [f"{host}: no answer" for host, services in found.items() if services is None]
        notes += [
            f"{host} {each['name']}: {note}" for host in found for each in found[host] or () for note in each["notes"]
        ]
        lines = table(list(rows[0]), [list(row.values()) for row in rows]) if rows else "No SGLang service was found."
        show("\n".join([lines, *notes]))
        return {"changed": False, **published("sglang_status", found)}


def _cells(host: str, service: Mapping[str, Any]) -> dict[str, object]:
    parsers = [service["reasoning_parser"], service["tool_call_parser"]]
    verified = service["verified_at"] and time.strftime("%m-%d %H:%M", time.localtime(service["verified_at"]))
    return {
        "HOST": host,
        "SERVICE": service["name"] if service["managed"] or not service["unit"] else f"({service['unit']})",
        "STATE": "not ready" if service["state"] == "running" and not service["ready"] else service["state"],
        "VERSION": service["version"],
        "MODEL": (service["model"] or "").rstrip("/").rpartition("/")[2],
        "PORT": service["port"],
        "GPUS": ",".join(service["gpus"] or ()),
        "PARSERS": any(parsers) and "/".join(parser or "-" for parser in parsers),
        "SPECULATION": service["speculation"],
        "LOAD": service["load"] and "{running}+{waiting}".format(**service["load"]),
        "REV": service["revision"],
        "VERIFIED": verified and f"{service['verification']} {verified}",
        "UNIT": _MATCHES[service["matches_unit"]],
        "INVENTORY": _MATCHES[service["matches_inventory"]],
    }
