# SPDX-License-Identifier: GPL-3.0-or-later
"""What `auto` stands for. A choice stays for as long as the model does."""

from __future__ import annotations

from pathlib import Path

from .._engine.flags import Grammar
from .._jobs.report import Report
from .._models.parsers import choose_parsers
from .revision import Revision
from .service import Service
from .settings import PARSERS


def kept_choices(service: Service, live: Revision | None) -> dict[str, str]:
    same_model = live and (live.settings["--model-path"], live.settings.get("model_revision")) == (
        service.model,
        service.model_revision,
    )
    return live.chosen if live and same_model else {}


def choose(service: Service, live: Revision | None, model: str, grammar: Grammar, report: Report) -> dict[str, str]:
    """Also for a parser that is named, so that changing it to `auto` needs no look at the model."""
    accepted = {flag: grammar.get(flag, {}).get("choices", []) for flag in PARSERS}
    template = next(
        (Path(str(value)) for name, value in service.args.items() if name.replace("_", "-") == "chat-template"), None
    )
    reasoning, tools = accepted.values()
    found = choose_parsers(Path(model), reasoning, tools, template if template and template.is_file() else None)
    kept = kept_choices(service, live)
    chosen = {}
    for flag, option in PARSERS.items():
        named, fresh = getattr(service, option), getattr(found, option) or "none"
        # Another release may have dropped the name, and only `auto` was promised to stay.
        stays = (
            flag in kept
            and kept[flag] in ("none", *accepted[flag])
            and live
            and live.flags.get(flag, ["none"]) == [kept[flag]]
        )
        chosen[flag] = kept[flag] if stays else fresh
        if named == "auto" and not stays:
            report.say(f"{option} auto is {fresh}: {getattr(found, option.replace('parser', 'evidence'))}")
        elif named not in ("auto", "none", fresh) and fresh != "none":
            report.warn(f"{service.name}: {option} is {named}, but the model's chat template suggests {fresh}.")
    return chosen
