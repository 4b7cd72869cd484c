# SPDX-License-Identifier: GPL-3.0-or-later
"""An edit by hand to one of our units is translated into the inventory's terms."""

from __future__ import annotations

import difflib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._errors import Refused
from .._secrets import without_assigned_secrets
from .._service import service, settings
from .._service.snapshot import Deployment, Edit
from .._sglang import launch_line
from .._sglang.command import API_KEY
from .._sglang.flags import full_name, is_secret
from .._systemd.configuration import Configuration, keys_in
from . import directives, entries, observation
from .entries import Start


def of(deployment: Deployment) -> Edit | None:
    files = [*deployment.edited_files, *deployment.drop_ins]
    if not files:
        return None
    live, slot = deployment.live, deployment.slot
    on_disk = [
        path.read_text(encoding="utf-8", errors="replace")
        for path in (slot.file, *deployment.drop_ins)
        if path.exists()
    ]
    difference = difflib.ndiff(slot.text(live).splitlines(), "\n".join(on_disk).splitlines())
    lines = [line for line in difference if line[0] in "+-" and line[2:].strip()]
    try:
        entry = _edited_entry(deployment, keys_in("\n".join(line[2:] for line in lines)))
        edited_service = service.parse(entry, {})
        edited = settings.interpret(edited_service, edited_service.python or live.python, live.grammar, live.chosen)
    except Refused as refusal:
        return Edit(files, [*(without_assigned_secrets(line, is_secret) for line in lines), f"({refusal})"])
    replaced = edited.replaces(deployment.keys)
    names = [*settings.differing(live.settings, edited.settings), *replaced]
    before, after = (
        settings.shown(live.settings, live.settings),
        settings.shown(edited.settings, live.settings, replaced),
    )
    changes = [f"{name}: {before.get(name, '(not set)')} -> {after.get(name, '(not set)')}" for name in names]
    return Edit(files, changes, entry, {name: edited.settings.get(name) for name in names})


def entry_of(deployment: Deployment) -> dict[str, Any]:
    """Return the entry from which the live revision was made, with the keys that it runs with."""
    entry = dict(deployment.live.entry)
    in_use = deployment.keys | (deployment.altered_keys or {})
    keys = {name: words[0] if len(words) == 1 else words for name, words in in_use.items() if words}
    if API_KEY in keys:
        entry["api_key"] = keys.pop(API_KEY)
    args = {
        full_name(name.lstrip("-"), deployment.live.grammar): value for name, value in entry.get("args", {}).items()
    }
    return {**entry, "args": {**args, **keys}}


def _edited_entry(deployment: Deployment, edited_keys: list[str]) -> dict[str, Any]:
    live, configuration = deployment.live, Configuration(deployment.slot.public)
    if configuration.value("NeedDaemonReload") == "yes":
        raise Refused("systemd has not read the edit yet: run systemctl daemon-reload")
    if ours := [key for key in edited_keys if key in directives.REPLACED]:
        raise Refused(f"{ours[0]} is not carried into an inventory")
    now, line = observation.as_written(configuration), launch_line.parse(deployment.slot.command(live))
    if not now or not line:
        raise Refused("its ExecStart no longer starts SGLang directly")
    env = {"PATH": "", **live.base_env, **deployment.slot.admin_env(), **live.env}
    before = _described(Start(line, env, live.user, now.folder), deployment)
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
    carried = directives.of_unit(configuration, edited_keys)
    kept = {
        section: {key: value for key, value in entry.get("unit", {}).get(section, {}).items() if key not in edited_keys}
        for section in ("Unit", "Service")
    }
    entry["unit"] = {section: found for section in kept if (found := {**kept[section], **carried.get(section, {})})}
    return {name: value for name, value in entry.items() if value != {}}


def _described(start: Start, deployment: Deployment) -> dict[str, Any]:
    # Our own file of keys needs no YAML reader.
    files = [str(slot.parts.keys_file) for slot in (deployment.slot, deployment.slot.other)]
    arguments = list(start.line.arguments)
    for index in [index for index, word in enumerate(arguments) if word in files]:
        del arguments[index - 1 : index + 1]
    entry = entries.entry_of(replace(start, line=replace(start.line, arguments=arguments)))
    args = {full_name(name, deployment.live.grammar): value for name, value in entry.get("args", {}).items()}
    return {**entry, "args": args, "allow_unauthenticated": None}


def _patched(base: Mapping[str, Any], before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in base.items() if name in after or name not in before}
    return {**kept, **{name: value for name, value in after.items() if before.get(name) != value}}
