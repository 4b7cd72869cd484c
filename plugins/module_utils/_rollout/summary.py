# SPDX-License-Identifier: GPL-3.0-or-later
"""A plan and what came of it, as a module's result."""

from __future__ import annotations

from typing import Any

from .._jobs.report import Report
from . import settings
from .compare import Change, Plan

_DONE = {
    "none": "unchanged",
    "start": "started",
    "restart": "restarted",
    "rollback": "rolled back",
    "stop": "stopped",
    "remove": "removed",
    "relink": "enabled",
}


def summarise(compared: Plan, done: set[str], report: Report) -> dict[str, Any]:
    """`done` names the changes that were carried out; the others are only planned."""
    services = [_service(change, change.name in done, report) for change in compared.changes]
    return {
        "services": services,
        "pending": [change.name for change in compared.pending if change.name not in done],
        "diff": [_diff(change) for change in compared.pending if change.action != "relink"],
        "msg": "\n".join(map(_sentence, services)) or "no service is listed or selected for this host",
    }


def _service(change: Change, done: bool, report: Report) -> dict[str, Any]:
    serving = (change.revision if done and change.starts else change.live) if change.service.runs else None
    return {
        "name": change.name,
        "action": change.action,
        "done": done,
        "reasons": change.reasons,
        "validated": change.validated if change.starts else None,
        "revision": serving and serving.number,
        "version": serving and serving.version,
        "url": serving and serving.url,
        "checks": serving.checks if serving else [],
        "phases": report.seconds(change.name),
        **change.findings,
    }


def _sentence(service: dict[str, Any]) -> str:
    name, action, why = service["name"], service["action"], "; ".join(service["reasons"])
    if action != "none" and not service["done"]:
        details = "; ".join(filter(None, (why, service["validated"])))
        return f"{name}: would be {_DONE[action]}" + (f" ({details})" if details else "")
    parts = [_DONE[action] + (f" ({why})" if why else "")]
    if service["revision"]:
        parts.append(f"revision {service['revision']} on SGLang {service['version']} at {service['url']}")
    if service.get("outage") is not None:
        plain = f" (plain restart: {service['plain_because']})" if service["plain_because"] else ""
        parts.append(f"outage {service['outage']:.1f} s{plain}")
    timed = ", ".join(f"{phase} {seconds:.1f} s" for phase, seconds in service["phases"].items())
    return f"{name}: {', '.join(parts)}" + (f"\n  {timed}" if timed else "")


def _diff(change: Change) -> dict[str, str]:
    before = change.live.settings if change.live else {}
    after = change.meaning.settings if change.meaning else before if change.action == "stop" else {}
    state_before = ("started" if change.old.status.up else "stopped") if change.old else "absent"
    state_after = "started" if change.starts else change.service.state
    return {
        "before_header": f"sglang-{change.name}",
        "after_header": f"sglang-{change.name}",
        "before": _lines(state_before, settings.shown(before, before)),
        "after": _lines(state_after, settings.shown(after, before, change.replaced_keys())),
    }


def _lines(state: str, table: settings.Settings) -> str:
    return "".join(f"{name}: {value}\n" for name, value in {"state": state, **table}.items())
