# SPDX-License-Identifier: GPL-3.0-or-later
"""A request, compared with the host."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._errors import Refused, about
from .._jobs.report import Report
from . import compare, deployment, preflight, service
from .compare import Change
from .deployment import Deployment
from .service import Service
from .store import Store


@dataclass
class Plan:
    changes: list[Change]
    deployed: dict[str, Deployment]

    @property
    def pending(self) -> list[Change]:
        return [change for change in self.changes if change.action != "none"]


def make(request: Mapping[str, Any], report: Report) -> Plan:
    """Refuses what can be seen to be wrong without SGLang."""
    services = service.parse_all(request["services"], request["runtime"] or {})
    report.redact.add(secret for each in services for secret in each.secrets)
    stores = {store.name: store for store in Store.load_all()}
    deployed = deployment.survey(stores.values())
    report.redact.add(secret for old in deployed.values() for secret in old.store.secrets(old.live))

    changes = []
    for wanted in _selected(services, request, deployed):
        store, old = stores.get(wanted.name) or Store(wanted.name), deployed.get(wanted.name)
        with about(wanted.name):
            if request["operation"] == "verify":
                changes.append(Change(wanted, store, old, "none"))
            else:
                decide = compare.roll_back if request["operation"] == "rollback" else compare.compare
                changes.append(decide(wanted, store, old))
        preflight.warn(changes[-1], report)
    if any(change.starts for change in changes):
        preflight.before_fetching(changes, deployed, force=request["force"])
    return Plan(changes, deployed)


def _selected(services: list[Service], request: Mapping[str, Any], deployed: Mapping[str, Deployment]) -> list[Service]:
    selected = [each for each in services if not request["only"] or each.name in request["only"]]
    if request["operation"] not in ("rollback", "verify"):
        return selected
    selected = [each for each in selected if each.runs]
    if request["operation"] == "rollback" and not request["only"] and len(selected) > 1:
        changed = [each for each in selected if each.name in deployed and len(deployed[each.name].store.history) > 1]
        if len(changed) > 1:
            names = ", ".join(each.name for each in changed)
            raise Refused(f"several services could be rolled back ({names}): choose with -e sglang_only=NAME")
        return changed or selected
    return selected
