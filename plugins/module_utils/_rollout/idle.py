# SPDX-License-Identifier: GPL-3.0-or-later
"""The quick answer for a host on which all is as it should be. It needs a third of a rollout's code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._jobs import job
from .._jobs.report import Report
from . import deployment, options, service
from .compare import Plan, compare
from .deployment import Deployment
from .discreet import require_root_and_systemd
from .store import HANDOVER, Store
from .summary import summarise


def unchanged(parameters: Mapping[str, Any], report: Report) -> dict[str, Any] | None:
    """None whenever there is anything to do, to report or to look into."""
    require_root_and_systemd()
    latest = job.latest()
    if HANDOVER.exists() or (latest and not latest.collected.exists()):
        return None
    given = options.validated(dict(parameters))
    services = service.parse_all(given["services"], given["runtime"])
    stores = {each.name: Store(each.name) for each in services} | {store.name: store for store in Store.load_all()}
    deployed = deployment.survey(stores.values())
    report.redact.add(secret for old in deployed.values() for secret in old.secrets())
    if not all(_is_plain(each.adopts, stores[each.name], deployed.get(each.name)) for each in services):
        return None
    plan = Plan([compare(each, stores[each.name], deployed.get(each.name)) for each in services], deployed)
    return None if plan.pending else {**summarise(plan, set(), report), "changed": False}


def _is_plain(adopts: str | None, store: Store, old: Deployment | None) -> bool:
    if not old:
        return not (adopts or store.adopted)
    odd = old.live.trial or old.status.restarts or old.hand_edits() or old.live.altered_paths()
    return not odd and adopts == store.adopted
