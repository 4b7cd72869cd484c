# SPDX-License-Identifier: GPL-3.0-or-later
"""The summary tells people and AWX how a rollout ended."""

from __future__ import annotations

from typing import Any

from ...module_utils._records import encode
from ...module_utils._service.request import Action, Operation
from .. import _terminal
from .state import Rollout, Row, Standing

_HEADINGS = ("HOST", "SERVICE", "ACTION", "RESULT", "BATCH", "REVISION", "SGLANG", "OUTAGE", "GATEWAY")
# AWX drops an event that is too large.
_ERROR_LENGTH = 500


def table(rollout: Rollout) -> str:
    return _terminal.table(_HEADINGS, list(map(_cells, rollout.rows)))


def statistics(rollout: Rollout) -> dict[str, Any]:
    fields = ("host", "service", "action", "outcome", "batch", "revision", "version", "outage", "gateway")
    return {
        "operation": rollout.operation.value,
        "ok": not (rollout.errors or rollout.complaints),
        "services": [{name: encode(getattr(row, name)) for name in fields} for row in rollout.rows],
        "errors": {host: message[:_ERROR_LENGTH] for host, message in rollout.errors.items()},
    }


def verdict(rollout: Rollout) -> str:
    """Say why the run fails, if it does."""
    if not rollout.errors:
        return "\n".join(rollout.complaints)
    lines = [f"{host}: {message or 'failed'}" for host, message in rollout.errors.items()]
    if rollout.batches and (changed := [row.name for row in rollout.rows if row.outcome is Standing.CHANGED]):
        lines.append(f"Already changed, and left so: {', '.join(changed)}.")
    fronted = {replica.name for replica in rollout.fleet if replica.gateways}
    if lost := [row.name for row in rollout.rows if row.outcome is Standing.UNREACHABLE and row.name in fronted]:
        lines.append(f"Drained or held in the gateway until the next rollout: {', '.join(lost)}.")
    return "\n".join(
        ["Verification failed." if rollout.operation is Operation.VERIFY else "The rollout stopped.", *lines]
    )


def _cells(row: Row) -> list[str]:
    action = None if row.action is Action.NONE else row.action
    outage = None if row.outage is None else f"{row.outage:.1f} s"
    cells = (row.host, row.service, action, row.outcome, row.batch, row.revision, row.version, outage, row.gateway)
    return ["-" if cell is None else str(encode(cell)) for cell in cells]
