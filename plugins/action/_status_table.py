# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils._terminal import show, table

_HEADINGS = [
    "HOST",
    "SERVICE",
    "STATE",
    "VERSION",
    "MODEL",
    "PORT",
    "GPUS",
    "PARSERS",
    "SPECULATION",
    "LOAD",
    "REV",
    "VERIFIED",
    "UNIT",
    "INVENTORY",
]
_MATCHES = {True: "same", False: "DIFFERS", None: None}


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        found = {host: result.get("services") for host, result in self._task.args["hosts"].items()}
        rows = [[host, *_cells(service)] for host, services in found.items() for service in services or ()]
        notes = [f"{host}: no answer" for host, services in found.items() if services is None]
        notes += [
            f"{host} {each['name']}: {note}" for host in found for each in found[host] or () for note in each["notes"]
        ]
        show("\n".join([table(_HEADINGS, rows), *notes]))
        return {
            "changed": False,
            "ansible_stats": {"data": {"sglang_status": found}, "per_host": False, "aggregate": False},
        }


def _cells(service: Mapping[str, Any]) -> list[object]:
    parsers = [service["reasoning_parser"], service["tool_call_parser"]]
    verified = service["verified_at"] and time.strftime("%m-%d %H:%M", time.localtime(service["verified_at"]))
    return [
        service["name"] if service["managed"] or not service["unit"] else f"({service['unit']})",
        "not ready" if service["state"] == "running" and not service["ready"] else service["state"],
        service["version"],
        (service["model"] or "").rstrip("/").rpartition("/")[2],
        service["port"],
        ",".join(service["gpus"] or ()),
        any(parsers) and "/".join(parser or "-" for parser in parsers),
        service["speculation"],
        service["load"] and "{running}+{waiting}".format(**service["load"]),
        service["revision"],
        verified and f"{service['verification']} {verified}",
        _MATCHES[service["matches_unit"]],
        _MATCHES[service["matches_inventory"]],
    ]
