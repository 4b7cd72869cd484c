# SPDX-License-Identifier: GPL-3.0-or-later
"""A plan, and what came of it, are told as a module's result."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from .._plan.change import Change, Done
from .._report import Report
from .._service import settings
from .._service.request import Action, Operation, Result, ServiceResult

_PAST_TENSE = {
    Action.NONE: "unchanged",
    Action.START: "started",
    Action.RESTART: "restarted",
    Action.ROLLBACK: "rolled back",
    Action.STOP: "stopped",
    Action.REMOVE: "removed",
    Action.RELINK: "enabled",
    Action.UPDATE: "updated without a restart",
}


def of(operation: Operation, changes: Collection[Change], report: Report, done: Mapping[str, Done]) -> Result:
    services = [_service(change, done.get(change.name), report) for change in changes]
    return Result(
        operation=operation,
        changed=any(service.done for service in services),
        failed=False,
        msg="\n".join(map(_sentence, services)) or "no service is listed or selected for this host",
        services=services,
        pending=[service.name for service in services if service.action is not Action.NONE and not service.done],
        diff=[_diff(change) for change in changes if change.action.needs_handover],
    )


def _service(change: Change, done: Done | None, report: Report) -> ServiceResult:
    found = ServiceResult(
        name=change.name,
        action=change.action,
        reasons=list(change.reasons),
        validated=change.validated if change.action.starts_server else None,
        phases=report.seconds(change.name),
    )
    if done:
        found = replace(found, done=True, outage=done.outage, handover=done.handover, plain_because=done.plain_because)
    if change.service.runs and (live := done.revision if done else change.live):
        found = replace(found, revision=live.number, version=live.version, url=live.url, checks=live.checks)
    return found


def _sentence(service: ServiceResult) -> str:
    why = "; ".join(service.reasons)
    if service.action is not Action.NONE and not service.done:
        details = "; ".join(filter(None, (why, service.validated)))
        return f"{service.name}: would be {_PAST_TENSE[service.action]}" + (f" ({details})" if details else "")
    parts = [_PAST_TENSE[service.action] + (f" ({why})" if why else "")]
    if service.revision:
        parts.append(f"revision {service.revision} on SGLang {service.version} at {service.url}")
    if service.outage is not None:
        plain = f" (plain restart: {service.plain_because})" if service.plain_because else ""
        parts.append(f"outage {service.outage:.1f} s{plain}")
    timed = ", ".join(f"{phase} {seconds:.1f} s" for phase, seconds in service.phases.items())
    return f"{service.name}: {', '.join(parts)}" + (f"\n  {timed}" if timed else "")


def _diff(change: Change) -> dict[str, str]:
    before = change.live.settings if change.live else {}
    after = before if change.action is Action.STOP else change.config.settings
    state_before = ("started" if change.old.status.up else "stopped") if change.old else "absent"
    state_after = "started" if change.action.starts_server else change.service.state
    return {
        "before_header": f"sglang-{change.name}",
        "after_header": f"sglang-{change.name}",
        "before": _lines(state_before, settings.shown(before, before)),
        "after": _lines(state_after, settings.shown(after, before, change.replaced_keys)),
    }


def _lines(state: str, table: settings.Settings) -> str:
    return "".join(f"{name}: {value}\n" for name, value in {"state": state, **table}.items())
