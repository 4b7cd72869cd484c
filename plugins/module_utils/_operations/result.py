# SPDX-License-Identifier: GPL-3.0-or-later
"""A plan, and what came of it, are told as a module's result."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from .._plan.change import Change, Done
from .._report import Report
from .._service import settings
from .._service.request import Action, Offer, Operation, Outlook, Position, Result, ServiceResult
from .._service.revision import Revision
from .._service.snapshot import Deployment
from .._sglang import command as sglang
from .._sglang.flags import Flags

_PAST_TENSE = {
    Action.NONE: "unchanged",
    Action.START: "started",
    Action.RESTART: "restarted",
    Action.ROLLBACK: "rolled back",
    Action.STOP: "stopped",
    Action.REMOVE: "removed",
    Action.RELINK: "mended without a restart",
    Action.UPDATE: "updated without a restart",
}


def of(
    operation: Operation,
    changes: Collection[Change],
    report: Report,
    done: Mapping[str, Done],
    sick: Collection[str] = (),
    complaints: Collection[str] = (),
) -> Result:
    services = [_service(change, done.get(change.name), report, change.name in sick) for change in changes]
    return Result(
        operation=operation,
        changed=any(service.done for service in services),
        failed=False,
        msg="\n".join(map(_sentence, services)) or "no service is listed or selected for this host",
        services=services,
        pending=[service.name for service in services if service.action is not Action.NONE and not service.done],
        complaints=list(complaints),
        diff=[_diff(change) for change in changes if change.action.needs_handover],
    )


def position(old: Deployment) -> Position:
    earlier = _table(old.earlier.revision) if old.earlier else None
    return Position(_table(old.live), earlier, old.live.made_at or old.live.verified_at or 0, old.live.made_by)


def _table(revision: Revision) -> dict[str, str]:
    return settings.shown(revision.settings, {}) | revision.links


def _service(change: Change, done: Done | None, report: Report, is_sick: bool) -> ServiceResult:
    found = ServiceResult(
        name=change.name,
        action=change.action,
        reasons=list(change.reasons),
        validated=change.validated if change.action.starts_server else None,
        phases=report.seconds(change.name),
    )
    if done:
        found = replace(found, done=True, outage=done.outage, handover=done.handover, plain_because=done.plain_because)
    elif change.action.needs_handover:
        found = replace(found, outlook=_outlook(change, is_sick))
    if change.service.runs and (live := done.revision if done else change.live):
        found = replace(found, revision=live.number, version=live.version, url=live.url, checks=live.checks)
    return found


def _outlook(change: Change, is_sick: bool) -> Outlook:
    old, flags = change.old, change.revision.flags if change.revision else change.config.flags
    before = _offer(old.live.flags) if old and old.status.up else None
    had_key, has_key = old and old.keys.get(sglang.API_KEY), change.keys.get(sglang.API_KEY)
    is_new = bool(change.action.starts_server and old and had_key != has_key)
    return Outlook(before, _offer(flags) if change.action.starts_server else None, is_sick, is_new)


def _offer(flags: Flags) -> Offer:
    return Offer(*sglang.address(flags), sglang.served_name(flags, flags[sglang.MODEL][0]))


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
