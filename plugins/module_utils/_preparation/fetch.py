# SPDX-License-Identifier: GPL-3.0-or-later
"""A change needs its runtime, its user and its models on the host."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from pathlib import Path

from .._errors import Failure
from .._host import accounts, packages
from .._models import download
from .._plan.change import Change
from .._report import Report
from .._runtime import build, toolkit
from .._service import defaults
from .._service.service import Service
from . import hardware


def fetch(change: Change, report: Report) -> bool:
    """Return whether anything lasting was added to the host."""
    service, python, recipe = change.service, change.python, change.recipe
    report.enter(service.name, "fetch", "runtime and model")
    built = bool(recipe and any([build.ensure(recipe, report), toolkit.ensure(recipe, report)]))
    if not service.user:
        accounts.ensure(defaults.user(service), defaults.home(service))
        accounts.own_folder(defaults.home(service), defaults.user(service))
    accounts.own_folder(defaults.cache(service, python), defaults.user(service))
    if not shutil.which("nft"):
        # The handover says what goes unprotected without it.
        with suppress(Failure):
            packages.ensure(["nftables"], report)
    missing = [model for model in service.hub_models if snapshot(change, *model) is None]
    if missing:
        # Validation would find the same, but only after hundreds of gigabytes.
        unit_env = {**defaults.environment(service, python, defaults.cache(service, python)), **service.env}
        as_service = accounts.acting_as(defaults.user(service), unit_env, accounts.gpu_groups())
        hardware.require_cuda(change, python, report, cwd="/", **as_service)
    for model, revision in missing:
        env = {**os.environ, **service.env}
        # Root runs no interpreter that someone else could have changed.
        identity = {"env": env} if _uses_shared_cache(service) else accounts.acting_as(defaults.user(service), {})
        identity["env"] = {**env, **identity["env"], **service.env}
        download.download(python, model, revision, _cache(service), report, cwd="/", **identity)
    return built or bool(missing)


def snapshot(change: Change, model: str, revision: str | None) -> Path | None:
    """The live revision's snapshot comes first: another change must not slip in a newer model."""
    in_use = change.live.downloads.get(defaults.download_key(model, revision)) if change.live else None
    if in_use and os.path.isdir(in_use) and change.live and change.live.user == defaults.user(change.service):
        return Path(in_use)
    return download.cached(model, revision, _cache(change.service))


def _uses_shared_cache(service: Service) -> bool:
    return not (service.python or service.user or {"HF_HOME", "HF_HUB_CACHE"} & set(service.env))


def _cache(service: Service) -> Path:
    if _uses_shared_cache(service):
        return download.SHARED_CACHE
    account = accounts.find(defaults.user(service))
    return download.cache_of({"HOME": account.pw_dir if account else str(defaults.home(service)), **service.env})
