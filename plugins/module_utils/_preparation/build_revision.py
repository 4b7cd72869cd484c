# SPDX-License-Identifier: GPL-3.0-or-later
"""A revision is made from a service and from what the SGLang that will run it says of itself."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from .._errors import Failure, Refused
from .._models.checkpoint import architecture_of
from .._models.parsers import choose_parsers
from .._plan.change import Change
from .._report import Report
from .._service import defaults, settings
from .._service.revision import Revision
from .._sglang import command as sglang
from .._sglang.flags import Grammar, objections
from .._sglang.resources import OWN_P2P_OFF, P2P_OFF
from .._sglang.validation import Installation
from .._sglang.variables import dead_variables
from .._systemd import control
from . import fetch, hardware

_FIRST_SYSTEMD_WITH_LOG_FILTER = 253
# SGLang reuses a cached prefix even for these, which then give wrong vectors or crash.
_ENCODERS = re.compile(r"Bert|Roberta|Contriever")
_WHOLE_PROMPTS = {"disable-radix-cache": [], "chunked-prefill-size": ["-1"]}


def build(change: Change, installation: Installation, report: Report) -> tuple[Change, Revision]:
    """Return the change with its exact configuration, and the revision for it."""
    service, live, grammar = change.service, change.live, installation.grammar
    snapshots = {model: str(folder) for model in service.hub_models if (folder := fetch.snapshot(change, *model))}
    model_path = defaults.folders_in(snapshots).get(service.model, service.model)
    chosen = _choose_parsers(change, Path(model_path), grammar, report)
    change = replace(change, config=settings.interpret(service, change.python, grammar, chosen))
    _judge(change, installation, report)

    new = defaults.new_revision(change.store.last_number + 1, service, change.config, installation, snapshots)
    if change.keys or sglang.private(new.flags):
        new = with_key_filter(change.name, new, report)
    is_the_same = live and (live.settings, live.downloads, live.links) == (new.settings, new.downloads, new.links)
    if live and is_the_same and not (live.hand_written or "CUDA_HOME" in new.base_env.keys() - live.base_env.keys()):
        # A mere restart keeps the revision's defaults.
        return change, replace(live, checks=[], fingerprints=new.fingerprints, version=new.version, grammar=grammar)
    if hardware.must_avoid_p2p(new, live):
        new = _without_p2p(change, new, report)
    if _is_an_encoder(Path(model_path)):
        new = _with_whole_prompts(change, new, report)
    return change, replace(new, chosen=chosen, requested_version=change.recipe.version if change.recipe else None)


def with_key_filter(name: str, revision: Revision, report: Report) -> Revision:
    if not sglang.logs_its_keys(revision.version):
        return revision
    if control.version() >= _FIRST_SYSTEMD_WITH_LOG_FILTER:
        return replace(revision, directives=[*revision.directives, sglang.KEY_FILTER])
    report.warn(
        f"{name}: SGLang {revision.version} writes its keys to the journal, and systemd before "
        f"{_FIRST_SYSTEMD_WITH_LOG_FILTER} cannot filter that. Whoever may read the journal can see them."
    )
    return revision


def _without_p2p(change: Change, new: Revision, report: Report) -> Revision:
    report.say(f"{P2P_OFF}=1, since its PCIe GPUs are behind a translating IOMMU; set it in env to choose")
    live, new = change.live, replace(new, base_env=new.base_env | {P2P_OFF: "1"})
    has_done_without = live and P2P_OFF in live.base_env and OWN_P2P_OFF not in live.flags
    if has_done_without or not sglang.is_unset(OWN_P2P_OFF, change.service.args, new.grammar):
        return new
    report.say(f"--{OWN_P2P_OFF} for the same reason; set it in args to choose")
    return _with_flag(new, OWN_P2P_OFF, [])


def _with_flag(new: Revision, flag: str, words: list[str]) -> Revision:
    return replace(new, flags=new.flags | {flag: words}, command=[*new.command, "=".join([f"--{flag}", *words])])


def _is_an_encoder(model: Path) -> bool:
    with suppress(Failure, OSError):
        return bool(_ENCODERS.search(architecture_of(model)))
    return False


def _with_whole_prompts(change: Change, new: Revision, report: Report) -> Revision:
    for flag, words in _WHOLE_PROMPTS.items():
        if sglang.is_unset(flag, change.service.args, new.grammar):
            new = _with_flag(new, flag, words)
            report.say(f"{new.command[-1]}, since an encoder has to read each prompt whole; set it in args to choose")
    return new


def _choose_parsers(change: Change, model: Path, grammar: Grammar, report: Report) -> dict[str, str]:
    """Say what `auto` stands for, also where a parser is named, so that a change to it needs no look at the model."""
    accepted = {flag: grammar.get(flag, {}).get("choices", []) for flag in sglang.PARSERS}
    reasoning, tools = accepted.values()
    found = choose_parsers(model, reasoning, tools, sglang.chat_template(change.service.known_flags))
    in_use, chosen = change.live.flags if change.live else {}, {}
    for flag, option in sglang.PARSERS.items():
        named, fresh = getattr(change.service, option), getattr(found, option) or "none"
        kept = change.kept_choices.get(flag, "")
        # Another release may have dropped the name, and only `auto` was promised to stay.
        stays = kept in ("none", *accepted[flag]) and in_use.get(flag, ["none"]) == [kept]
        chosen[flag] = kept if stays else fresh
        if named == "auto" and not stays:
            report.say(f"{option} auto is {fresh}: {getattr(found, option.replace('parser', 'evidence'))}")
        elif named not in ("auto", "none", fresh) and fresh != "none":
            report.warn(f"{change.name}: {option} is {named}, but the model's chat template suggests {fresh}.")
    return chosen


def _judge(change: Change, installation: Installation, report: Report) -> None:
    """Name everything that this SGLang refuses or ignores at once, so that an upgrade takes one try."""
    flags, grammar, refused = change.config.flags | change.keys, installation.grammar, installation.refused_variables
    ignored = [f"--{name} {grammar[name]['deprecated']}." for name in flags if "deprecated" in grammar.get(name, {})]
    dead = dead_variables(Path(installation.folders[0]), change.service.env.keys() - refused.keys())
    ignored += [f"the variable {name} is no longer read. {installation.advice.get(name, '')}".strip() for name in dead]
    if faults := [
        *objections(flags, grammar),
        *sglang.version_objections(installation.version, flags),
        *refused.values(),
    ]:
        listed = "".join(f"\n  {line}" for line in (*faults, *ignored))
        raise Refused(f"SGLang {installation.version} refuses this configuration:{listed}")
    for line in ignored:
        report.warn(f"{change.name}: in SGLang {installation.version}, {line}")
