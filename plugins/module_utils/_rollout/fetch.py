# SPDX-License-Identifier: GPL-3.0-or-later
"""Getting onto the host what a change needs: the runtime, the user and the models."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from .._errors import Failure, Refused
from .._host import accounts, packages
from .._jobs.report import Report
from .._models import download
from .._models.names import is_hub_id
from .._runtime import build, toolkit
from .._values import is_loopback
from . import defaults, readiness
from .compare import Change, python_of, recipe_of
from .service import Service


def fetch(change: Change, report: Report) -> bool:
    """Returns whether anything lasting was added to the host."""
    service, python = change.service, python_of(change.service, change.live)
    report.enter(service.name, "fetch", "runtime and model")
    recipe = recipe_of(service, change.live)
    built = bool(recipe and any([build.ensure(recipe, report), toolkit.ensure(recipe, report)]))
    if not service.user:
        accounts.ensure(defaults.user(service), defaults.home(service))
        accounts.own_folder(defaults.home(service), defaults.user(service))
    accounts.own_folder(defaults.cache(service, python), defaults.user(service))
    if service.policy.standby and not is_loopback(service.host):
        # Without it there is a plain restart, whose reason is shown.
        with suppress(Failure):
            packages.ensure(["nftables"], report)
    missing = [model for model in hub_models(service) if snapshot(change, *model) is None]
    if missing:
        # Validation would find the same, but only after hundreds of gigabytes.
        unit_env = {**defaults.environment(service, python, defaults.cache(service, python)), **service.env}
        as_service = accounts.acting_as(defaults.user(service), unit_env, accounts.gpu_groups())
        readiness.require_cuda(change, python, report, cwd="/", **as_service)
    for model, revision in missing:
        env = {**os.environ, **service.env}
        # Root runs no interpreter that someone else could have changed.
        identity = {"env": env} if _uses_shared_cache(service) else accounts.acting_as(defaults.user(service), {})
        identity["env"] = {**env, **identity["env"], **service.env}
        download.download(python, model, revision, _cache(service), report, cwd="/", **identity)
    return built or bool(missing)


def hub_models(service: Service) -> list[tuple[str, str | None]]:
    """Ids and revisions of the model and its draft, where they come from Hugging Face."""
    args = {name.replace("_", "-"): str(value) for name, value in service.args.items()}
    draft = args.get("speculative-draft-model-path") or args.get("speculative-draft-model", "")
    both = [
        (service.model, service.model_revision or args.get("revision")),
        (draft, args.get("speculative-draft-model-revision")),
    ]
    return [(model, revision) for model, revision in both if is_hub_id(model)]


def snapshot(change: Change, model: str, revision: str | None) -> Path | None:
    """The live revision's snapshot comes first: another change must not slip in a newer model."""
    in_use = change.live.downloads.get(download_key(model, revision)) if change.live else None
    if in_use and os.path.isdir(in_use) and change.live and change.live.user == defaults.user(change.service):
        return Path(in_use)
    return download.cached(model, revision, _cache(change.service))


def download_key(model: str, revision: str | None) -> str:
    return f"{model}@{revision or 'main'}"


def require_local_parts(service: Service) -> None:
    """What no download can supply."""
    if service.model.startswith("/") and not os.path.exists(service.model):
        raise Refused(f"the model {service.model} does not exist on this host")
    if service.python and not os.access(service.python, os.X_OK):
        raise Refused(f"the interpreter {service.python} does not exist on this host")
    if service.user and not accounts.find(service.user):
        raise Refused(f"the user {service.user} does not exist on this host")
    if service.numa_node is not None and not os.path.isdir(f"/sys/devices/system/node/node{service.numa_node}"):
        raise Refused(f"this host has no NUMA node {service.numa_node}")


def _uses_shared_cache(service: Service) -> bool:
    return not (service.python or service.user or {"HF_HOME", "HF_HUB_CACHE"} & set(service.env))


def _cache(service: Service) -> Path:
    if _uses_shared_cache(service):
        return download.SHARED_CACHE
    account = accounts.find(defaults.user(service))
    return download.cache_of({"HOME": account.pw_dir if account else str(defaults.home(service)), **service.env})
