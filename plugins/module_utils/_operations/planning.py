# SPDX-License-Identifier: GPL-3.0-or-later
"""The host is observed, with all that was written by hand, and the request is turned into a plan."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .._adoption import drift, observation, original
from .._errors import Refused, about
from .._handover import tidying
from .._plan.decide import Plan, decide
from .._preparation import preflight
from .._report import Report
from .._service import service, snapshot
from .._service.request import Operation, Request
from .._service.service import Service
from .._service.snapshot import Snapshot
from .._systemd import control


def make_plan(request: Request, report: Report, *, check_mode: bool) -> Plan:
    """Refuse what can be seen to be wrong without SGLang. An edit by hand is saved first, whatever follows."""
    services = service.parse_all(request.services, request.runtime)
    report.redact.add(secret for each in services for secret in each.secrets)
    host = _observe(services, going_back=request.operation is Operation.ROLLBACK)
    report.redact.add(secret for old in host.deployed.values() for secret in old.secrets())
    if not check_mode and request.operation is not Operation.VERIFY:
        for name in sorted({each.name for each in services} & host.deployed.keys()):
            tidying.preserve_edits(host.deployed[name], report)
    plan = decide(request, services, host)
    for warning in plan.warnings:
        report.warn(warning)
    preflight.require_possible(plan.changes, force=request.force)
    return plan


def _observe(services: Sequence[Service], *, going_back: bool) -> Snapshot:
    ours = snapshot.take(going_back=going_back)
    stores, deployed = dict(ours.stores), dict(ours.deployed)
    for name in {each.name for each in services if each.runs} & deployed.keys():
        deployed[name] = replace(deployed[name], edit=drift.of(deployed[name]))
    for wanted, unit in ours.units_to_adopt(services):
        if wanted.state == "absent" and not control.status(unit).up:
            continue
        if owners := [name for name, store in stores.items() if store.adopted == unit and name != wanted.name]:
            raise Refused(f"{wanted.name}: {unit} is adopted by the service {owners[0]}")
        with about(f"{wanted.name}: cannot adopt {unit}"):
            deployed[wanted.name] = original.deployment_of(observation.observe(unit), wanted.name)
        stores[wanted.name] = deployed[wanted.name].store
    return Snapshot(stores, deployed, ours.damaged)
