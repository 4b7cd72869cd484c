# SPDX-License-Identifier: GPL-3.0-or-later
"""How a rollout ended, for people and for AWX."""

from __future__ import annotations

from typing import Any

from .. import _terminal
from .state import Rollout, Row

_HEADINGS = ("HOST", "SERVICE", "ACTION", "RESULT", "BATCH", "REVISION", "SGLANG", "OUTAGE", "GATEWAY")
# AWX drops an event that is too large.
_ERROR_LENGTH = 500


def table(rollout: Rollout) -> str:
    return _terminal.table(_HEADINGS, list(map(_cells, rollout.rows)))


def statistics(rollout: Rollout) -> dict[str, Any]:
    fields = ("host", "service", "action", "outcome", "batch", "revision", "version", "outage", "gateway")
    return {
        "operation": rollout.operation,
        "ok": not rollout.errors,
        "services": [{name: getattr(row, name) for name in fields} for row in rollout.rows],
        "errors": {host: message[:_ERROR_LENGTH] for host, message in rollout.errors.items()},
    }


def verdict(rollout: Rollout) -> str:
    """Why the run fails, or nothing."""
    if not rollout.errors:
        return ""
    lines = [f"{host}: {message or 'failed'}" for host, message in rollout.errors.items()]
    if rollout.batches and (changed := [row.name for row in rollout.rows if row.outcome == "changed"]):
        lines.append(f"Already changed, and left so: {', '.join(changed)}.")
    fronted = {replica.name for replica in rollout.fleet if replica.gateways}
    if lost := [row.name for row in rollout.rows if row.outcome == "unreachable" and row.name in fronted]:
        lines.append(f"Drained or held in the gateway until the next rollout: {', '.join(lost)}.")
    return "\n".join(["Verification failed." if rollout.operation == "verify" else "The rollout stopped.", *lines])


def _cells(row: Row) -> list[str]:
    action = None if row.action == "none" else row.action
    outage = None if row.outage is None else f"{row.outage:.1f} s"
    cells = (row.host, row.service, action, row.outcome, row.batch, row.revision, row.version, outage, row.gateway)
    return ["-" if cell is None else str(cell) for cell in cells]
