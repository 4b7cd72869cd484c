# SPDX-License-Identifier: GPL-3.0-or-later
"""Making a revision out of a service and the SGLang that will run it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from .._digest import fingerprint
from .._engine import flags as engine_flags
from .._engine.validation import Installation
from .._errors import Refused
from .._host import accounts, nvidia
from .._jobs.report import Report
from .._models.variables import dead_variables
from .._runtime.recipe import RUNTIMES
from .._systemd import control
from . import clashes, defaults, fetch, fitness, parsers, settings
from .compare import Change, python_of, recipe_of
from .deployment import Deployment
from .revision import MODEL_FLAGS, Revision, private
from .service import Service
from .settings import Meaning

_FIRST_SYSTEMD_WITH_LOG_FILTER = 253


def compose(change: Change, installation: Installation, report: Report) -> Revision:
    """Also makes `change.meaning` exact."""
    service, live, grammar = change.service, change.live, installation.grammar
    python = python_of(service, live)
    found = {model: fetch.snapshot(change, *model) for model in fetch.hub_models(service)}
    snapshots = {model: str(folder) for model, folder in found.items() if folder}
    folders = {model: folder for (model, _revision), folder in snapshots.items()}
    chosen = parsers.choose(service, live, folders.get(service.model, service.model), grammar, report)
    change.meaning = meaning = settings.interpret(service, python, grammar, chosen)
    _judge(service, meaning, installation, report)

    filter_log = bool(meaning.keys or private(meaning.flags)) and must_and_can_filter_log(
        service.name, installation.version, report
    )
    number = change.store.last_number + 1
    revision = assemble(service, meaning, installation, snapshots, number=number, filter_log=filter_log)
    is_the_same = live and (live.settings, live.downloads) == (meaning.settings, revision.downloads)
    gains_toolkit = live and "CUDA_HOME" in revision.base_env.keys() - live.base_env.keys()
    if live and is_the_same and not (live.original or gains_toolkit):
        # Only a restart: the defaults of the revision stay.
        return replace(live, checks=[], fingerprints=revision.fingerprints, version=revision.version, grammar=grammar)
    if p2p := fitness.p2p_default(revision, live):
        revision.base_env |= p2p
        report.say(f"{fitness.P2P_OFF}=1, since its PCIe GPUs are behind a translating IOMMU; set it in env to choose")
        mentioned = {engine_flags.full_name(name, grammar) for name in service.args}
        has_done_without = live and fitness.P2P_OFF in live.base_env and fitness.OWN_P2P_OFF not in live.flags
        if fitness.OWN_P2P_OFF in grammar.keys() - mentioned and not has_done_without:
            revision.flags[fitness.OWN_P2P_OFF] = []
            revision.command.append(f"--{fitness.OWN_P2P_OFF}")
            report.say(f"--{fitness.OWN_P2P_OFF} for the same reason; set it in args to choose")
    recipe = recipe_of(service, live)
    return replace(revision, chosen=chosen, requested_version=recipe.version if recipe else None)


def assemble(
    service: Service,
    meaning: Meaning,
    installation: Installation,
    snapshots: Mapping[tuple[str, str | None], str],
    *,
    number: int,
    filter_log: bool,
) -> Revision:
    python, flags = meaning.settings["python"], dict(meaning.flags)
    models = {name: flags[name][0] for name in MODEL_FLAGS if flags.get(name)}
    folders = {model: folder for (model, _revision), folder in snapshots.items()}
    if service.model in folders:
        flags.setdefault("served-model-name", [service.model])
    flags |= {name: [folders[model]] for name, model in models.items() if model in folders}
    public = {name: words for name, words in flags.items() if name not in private(flags)}
    own_models = [model for model in models.values() if model.startswith("/")]
    own_software = [folder for folder in installation.folders if not folder.startswith(f"{RUNTIMES}/")]
    cache = defaults.cache(service, python)
    base_env = defaults.environment(service, python, cache)
    return Revision(
        number=number,
        settings=meaning.settings,
        python=python,
        requested_version=None,
        version=installation.version,
        software=installation.folders,
        grammar=installation.grammar,
        flags=flags,
        key_names=sorted(meaning.keys),
        command=[
            *service.launcher,
            python,
            "-m",
            "sglang.launch_server",
            *engine_flags.argv(public, installation.grammar),
        ],
        user=defaults.user(service),
        cache=str(cache),
        base_env=base_env,
        env=service.env,
        directives=defaults.directives(service, cache, accounts.gpu_groups(), hide_logged_keys=filter_log),
        gpus=clashes.gpus_used(flags, clashes.visible_gpus({**base_env, **service.env}), nvidia.gpus()),
        share_gpus=service.share_gpus,
        chosen={},
        downloads={fetch.download_key(*model): folder for model, folder in snapshots.items()},
        fingerprints={path: fingerprint(path) for path in (*own_models, *own_software)},
        entry=service.entry,
    )


def restate(old: Deployment, installation: Installation) -> None:
    """Read a hand-written unit's flags again, now that the grammar of its SGLang is known."""
    if old.observed and old.live.grammar != installation.grammar:
        meaning = settings.interpret(old.observed, old.live.python, installation.grammar, {})
        old.live.settings, old.live.grammar, old.live.version = (
            meaning.settings,
            installation.grammar,
            installation.version,
        )


def known_installation(change: Change) -> Installation | None:
    """The live revision's, if the change runs on the very same software."""
    live = change.live
    if not live or not live.grammar or live.python != python_of(change.service, live) or live.env != change.service.env:
        return None
    if not os.path.exists(live.python) or set(live.altered_paths()) & set(live.software):
        return None
    return Installation(live.version, live.software, live.grammar)


def _judge(service: Service, meaning: Meaning, installation: Installation, report: Report) -> None:
    """Names everything that this SGLang refuses or ignores at once, so that an upgrade takes one try."""
    flags, grammar, refused = {**meaning.flags, **meaning.keys}, installation.grammar, installation.refused_variables
    ignored = [f"--{name} {grammar[name]['deprecated']}." for name in flags if "deprecated" in grammar.get(name, {})]
    dead = dead_variables(Path(installation.folders[0]), service.env.keys() - refused.keys())
    ignored += [f"the variable {name} is no longer read. {installation.advice.get(name, '')}".strip() for name in dead]
    if objections := [*engine_flags.objections(flags, grammar), *refused.values()]:
        listed = "".join(f"\n  {line}" for line in (*objections, *ignored))
        raise Refused(f"SGLang {installation.version} refuses this configuration:{listed}")
    for line in ignored:
        report.warn(f"{service.name}: in SGLang {installation.version}, {line}")


def must_and_can_filter_log(name: str, version: str, report: Report) -> bool:
    if not version.startswith("0."):
        return False
    can = control.version() >= _FIRST_SYSTEMD_WITH_LOG_FILTER
    if not can:
        report.warn(
            f"{name}: SGLang {version} writes its keys to the journal, and systemd before "
            f"{_FIRST_SYSTEMD_WITH_LOG_FILTER} cannot filter that. Whoever may read the journal can see them."
        )
    return can
