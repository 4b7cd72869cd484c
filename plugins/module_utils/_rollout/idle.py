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
    deployed = deployment.survey(Store.load_all())
    report.redact.add(secret for old in deployed.values() for secret in old.secrets())
    if not all(each.name in deployed and _is_plain(deployed[each.name], each.adopts) for each in services):
        return None
    plan = Plan([compare(each, deployed[each.name].store, deployed[each.name]) for each in services], deployed)
    return None if plan.pending else {**summarise(plan, set(), report), "changed": False}


def _is_plain(old: Deployment, adopts: str | None) -> bool:
    odd = old.live.trial or old.status.restarts or old.hand_edits() or old.live.altered_paths()
    return not odd and adopts == old.store.adopted
