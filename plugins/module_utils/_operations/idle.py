# SPDX-License-Identifier: GPL-3.0-or-later
"""A host that needs nothing gets its answer from a third of a rollout's code, and from the same decision."""

from __future__ import annotations

from .. import _paths
from .._jobs import job
from .._plan.decide import decide
from .._report import Report
from .._service import service, snapshot
from .._service.request import Request, Result
from . import result


def unchanged(request: Request, report: Report) -> Result | None:
    """Return None whenever there is anything to do, or anything that needs the rest of the code to be understood."""
    latest = job.latest()
    if _paths.HANDOVER.exists() or (latest and not latest.collected.exists()):
        return None
    services, host = service.parse_all(request.services, request.runtime), snapshot.take()
    if host.units_to_adopt(services) or any(old.has_hand_edits for old in host.deployed.values()):
        return None
    report.redact.add(secret for old in host.deployed.values() for secret in old.secrets())
    plan = decide(request, services, host)
    for warning in plan.warnings:
        report.warn(warning)
    return (
        None
        if plan.pending or plan.complaints or plan.silent
        else result.of(request.operation, plan.changes, report, {})
    )
