# SPDX-License-Identifier: GPL-3.0-or-later
"""A model's chat template and architecture decide its reasoning and tool-call parsers."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from .._errors import Refused
from . import families
from .checkpoint import architectures
from .documents import read_json, well_formed

MAX_TEMPLATE_LENGTH = 500_000


@dataclass(frozen=True)
class Parsers:
    reasoning_parser: str | None
    tool_call_parser: str | None
    reasoning_evidence: str
    tool_call_evidence: str


def choose_parsers(
    folder: Path,
    accepted_reasoning: Collection[str] = (),
    accepted_tools: Collection[str] = (),
    template: Path | None = None,
) -> Parsers:
    """Choose among the accepted names, if any are given. A --chat-template file replaces the model's own."""
    config = read_json(folder / "config.json")
    architecture = " ".join([*architectures(config), str(config.get("model_type", ""))])
    text = _text(template) if template else _chat_template(folder)
    return decide(text, architecture, accepted_reasoning, accepted_tools)


def decide(
    template: str, architecture: str, accepted_reasoning: Collection[str] = (), accepted_tools: Collection[str] = ()
) -> Parsers:
    if len(template) > MAX_TEMPLATE_LENGTH:
        raise Refused(f"the chat template is longer than {MAX_TEMPLATE_LENGTH:,} characters")
    template = re.sub(r"(?s)\{#.*?(?:#\}|\Z)", "", template)

    def first(rules: tuple[families.Rule, ...], kind: str, accepted: Collection[str]) -> tuple[str | None, str]:
        if not template:
            rules += families.WITHOUT_TEMPLATE[kind]
        for rule in rules:
            if all(_found(sign, template, architecture) for sign in rule.signs):
                name = next((name for name in rule.names if not accepted or name in accepted), None)
                return name, rule.evidence + ("" if name else f", but this SGLang has no parser {rule.names[0]}")
        subject = kind.replace("_", " ")
        return None, f"the chat template has no known markup for {subject}" if template else "there is no chat template"

    reasoning, reasoning_evidence = first(families.REASONING, "reasoning", accepted_reasoning)
    tools, tools_evidence = first(families.TOOL_CALLS, "tool_calls", accepted_tools)
    return Parsers(reasoning, tools, reasoning_evidence, tools_evidence)


def _chat_template(folder: Path) -> str:
    """Read the template where the tokenizer would look first, and join several named ones."""
    files = [*folder.glob("chat_template.jinja"), *sorted(folder.glob("additional_chat_templates/*.jinja"))]
    if files:
        return "\n".join(map(_text, files))
    for name in ("tokenizer_config.json", "chat_template.json"):
        if found := read_json(folder / name).get("chat_template"):
            with well_formed(f"the chat_template of {folder / name}"):
                if isinstance(found, list):
                    return "\n".join(entry["template"] for entry in found)
                return found if isinstance(found, str) else "\n".join(found.values())
    return ""


def _text(path: Path) -> str:
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(MAX_TEMPLATE_LENGTH + 1)


def _found(sign: str, template: str, architecture: str) -> bool:
    if sign.startswith("config:"):
        return bool(re.search(sign.removeprefix("config:"), architecture.lower()))
    return bool(re.search(sign, template))
