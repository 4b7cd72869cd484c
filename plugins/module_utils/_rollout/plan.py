# SPDX-License-Identifier: GPL-3.0-or-later
"""A request, compared with the host."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._errors import Refused, about
from .._jobs.report import Report
from .._systemd import control
from . import compare, deployment, preflight, service
from .compare import Change, Plan
from .deployment import Deployment
from .service import Service
from .store import Store
from .summary import summarise


def make(request: Mapping[str, Any], report: Report) -> Plan:
    """Refuses what can be seen to be wrong without SGLang."""
    services = service.parse_all(request["services"], request["runtime"])
    report.redact.add(secret for each in services for secret in each.secrets)
    stores = {store.name: store for store in Store.load_all()}
    deployed = deployment.survey(stores.values())
    services = [_take_over(each, stores, deployed) for each in services]
    report.redact.add(secret for old in deployed.values() for secret in old.secrets())

    changes = []
    for wanted in _selected(services, request, deployed):
        store, old = stores[wanted.name], deployed.get(wanted.name)
        with about(wanted.name):
            if request["operation"] == "verify":
                changes.append(Change(wanted, store, old, "none"))
            elif old and old.live.trial and wanted.runs and request["operation"] == "apply":
                changes.append(compare.end_trial(wanted, store, old))
            else:
                decide = compare.roll_back if request["operation"] == "rollback" else compare.compare
                changes.append(decide(wanted, store, old))
            _weigh_hand_edits(changes[-1], report, force=request["force"])
        preflight.warn(changes[-1], report)
    for each in services:
        if each.name in deployed:
            deployed[each.name].live.share_gpus = each.share_gpus
    if any(change.starts for change in changes):
        preflight.before_fetching(changes, deployed)
    elif all(change.action == "none" for change in changes):
        # Only then, so that one broken service does not stand in the way of other changes.
        for change in changes:
            with about(change.name):
                preflight.require_not_crashing(change)
    return Plan(changes, deployed)


def if_settled(request: dict[str, Any], report: Report) -> dict[str, Any] | None:
    """The result of a request that needs no work."""
    compared = make(request, report)
    if compared.pending or (request["operation"] == "verify" and compared.changes):
        return None
    return {**summarise(compared, set(), report), "changed": False}


def _take_over(wanted: Service, stores: dict[str, Store], deployed: dict[str, Deployment]) -> Service:
    """Adds a hand-written unit that the service adopts to what is deployed."""
    store = stores.setdefault(wanted.name, Store(wanted.name))
    if store.slot and wanted.adopts not in (None, store.adopted):
        raise Refused(f"{wanted.name} is deployed already, so it cannot adopt {wanted.adopts}")
    wanted = replace(wanted, adopts=wanted.adopts or store.adopted)
    gone = wanted.state == "absent" and wanted.adopts and not control.status(wanted.adopts).up
    if wanted.adopts and not store.slot and not gone:
        # Late, like all that a run with nothing to do can do without.
        from .._adoption import observation, original

        if owner := next(
            (each.name for each in stores.values() if each.adopted == wanted.adopts and each is not store), None
        ):
            raise Refused(f"{wanted.name}: {wanted.adopts} is adopted by the service {owner}")
        with about(f"{wanted.name}: cannot adopt {wanted.adopts}"):
            deployed[wanted.name] = original.deployment_of(observation.observe(wanted.adopts), wanted.name)
        stores[wanted.name] = deployed[wanted.name].store
    return wanted


def _weigh_hand_edits(change: Change, report: Report, *, force: bool) -> None:
    if not (change.old and change.service.runs and change.old.hand_edits()):
        return
    from .._adoption import drift

    edit = drift.of(change.old)
    if not edit or (change.starts and change.meaning and edit.kept_by(change.meaning.settings)):
        return
    if force and change.meaning:
        change.reasons.append("an edit by hand is overwritten")
        change.action = change.action if change.starts else "restart"
    elif change.starts:
        raise Refused(
            f"this would discard what was edited by hand in {edit}\n"
            "Keep it by running the playbook adopt, or overwrite it with -e sglang_force=true. It is saved either way."
        )
    report.warn(f"{change.name}: edited by hand in {edit}")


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
