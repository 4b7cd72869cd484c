# SPDX-License-Identifier: GPL-3.0-or-later
"""What was edited by hand in one of our units, in the inventory's terms."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .._engine.flags import full_name
from .._errors import Refused
from .._rollout import service, settings
from .._rollout.deployment import Deployment
from .._rollout.settings import Settings
from .._secrets import without_assigned_secrets
from .._systemd.configuration import Configuration, keys_in
from . import carrying, entries, launch_line, observation
from .entries import Start


@dataclass(frozen=True)
class Drift:
    files: list[Path]
    # One line for each flag, variable or directive.
    changes: list[str]
    # The inventory entry that keeps the edit, and the settings in which it differs. None if no entry can.
    entry: dict[str, Any] | None = None
    settings: Mapping[str, str | None] | None = None

    def kept_by(self, wanted: Settings) -> bool:
        return self.settings is not None and all(wanted.get(name) == value for name, value in self.settings.items())

    def __str__(self) -> str:
        return "".join([", ".join(map(str, self.files)), *(f"\n  {change}" for change in self.changes)])


def of(deployment: Deployment) -> Drift | None:
    files = deployment.hand_edits()
    if not files:
        return None
    live, slot = deployment.live, deployment.slot
    on_disk = [
        path.read_text(encoding="utf-8", errors="replace") for path in (slot.path, *slot.drop_ins()) if path.exists()
    ]
    difference = difflib.ndiff(slot.text(live).splitlines(), "\n".join(on_disk).splitlines())
    lines = [line for line in difference if line[0] in "+-" and line[2:].strip()]
    try:
        entry = _edited_entry(deployment, keys_in("\n".join(line[2:] for line in lines)))
        edited_service = service.parse(entry, {})
        edited = settings.interpret(edited_service, edited_service.python or live.python, live.grammar, live.chosen)
    except Refused as refusal:
        return Drift(files, [*map(without_assigned_secrets, lines), f"({refusal})"])
    replaced = {name: words for name, words in edited.keys.items() if deployment.keys.get(name, words) != words}
    names = [*settings.differing(live.settings, edited.settings), *(f"--{name}" for name in replaced)]
    before, after = (
        settings.shown(live.settings, live.settings),
        settings.shown(edited.settings, live.settings, replaced),
    )
    changes = [f"{name}: {before.get(name, '(not set)')} -> {after.get(name, '(not set)')}" for name in names]
    return Drift(files, changes, entry, {name: edited.settings.get(name) for name in names})


def entry_of(deployment: Deployment) -> dict[str, Any]:
    """The entry from which the live revision was made, with the keys that it runs with."""
    entry = dict(deployment.live.entry)
    keys = {name: words[0] if len(words) == 1 else words for name, words in deployment.keys.items()}
    entry |= {"api_key": keys.pop("api-key")} if "api-key" in keys else {}
    args = {
        full_name(name.lstrip("-"), deployment.live.grammar): value for name, value in entry.get("args", {}).items()
    }
    return {**entry, "args": {**args, **keys}}


def _edited_entry(deployment: Deployment, edited_keys: list[str]) -> dict[str, Any]:
    live, configuration = deployment.live, Configuration(deployment.slot.unit)
    if configuration.value("NeedDaemonReload") == "yes":
        raise Refused("systemd has not read the edit yet: run systemctl daemon-reload")
    if ours := [key for key in edited_keys if key in carrying.REPLACED]:
        raise Refused(f"{ours[0]} is not carried into an inventory")
    now, line = observation.as_written(configuration), launch_line.parse(deployment.slot.command(live))
    if not now or not line:
        raise Refused("its ExecStart no longer starts SGLang directly")
    before = _described(Start(line, {"PATH": "", **live.base_env, **live.env}, live.user, now.folder), deployment)
    after = _described(now, deployment)
    entry = _patched(entry_of(deployment), before, after)
    for part in ("args", "env"):
        entry[part] = _patched(entry_of(deployment).get(part, {}), before.get(part, {}), after.get(part, {}))
    # A switch that is on by default has to be switched off.
    entry["args"] |= {
        name: False for name, value in before["args"].items() if value is True and name not in after["args"]
    }
    if before["python"] != after["python"]:
        entry = {name: value for name, value in entry.items() if name not in ("version", "runtime")}
    carried = carrying.of_unit(configuration, edited_keys)
    kept = {
        section: {key: value for key, value in entry.get("unit", {}).get(section, {}).items() if key not in edited_keys}
        for section in ("Unit", "Service")
    }
    entry["unit"] = {section: found for section in kept if (found := {**kept[section], **carried.get(section, {})})}
    return {name: value for name, value in entry.items() if value != {}}


def _described(start: Start, deployment: Deployment) -> dict[str, Any]:
    # Our own file of keys needs no YAML reader.
    arguments = list(start.line.arguments)
    for index in [index for index, word in enumerate(arguments) if word == str(deployment.slot.keys_file)]:
        del arguments[index - 1 : index + 1]
    entry = entries.entry_of(replace(start, line=replace(start.line, arguments=arguments)))
    args = {full_name(name, deployment.live.grammar): value for name, value in entry.get("args", {}).items()}
    return {**entry, "args": args, "allow_unauthenticated": None}


def _patched(base: Mapping[str, Any], before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in base.items() if name in after or name not in before}
    return {**kept, **{name: value for name, value in after.items() if before.get(name) != value}}
