# SPDX-License-Identifier: GPL-3.0-or-later
"""Inventory entries become the files that a person would have written, with the secrets set apart."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from ..module_utils._secrets import Redactor, holds_secret, is_secret_variable, secrets_in
from ..module_utils._sglang.flags import is_secret
from ._services import plain

_HEADERS = {
    "sglang.yml": "# What this host runs.\n",
    "vault.yml": "# Encrypt this file before you commit it: ansible-vault encrypt vault.yml\n",
}


class _Reference(str):
    """This is a template of ours, unlike text that merely looks like one."""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def render(entries: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """Return the text of each file by its name."""
    vault: dict[str, Any] = {}
    # A key may turn up again, as in a hook that warms the server up.
    redact = Redactor()
    redact.add(key for each in entries for key in (each.get("api_key", ""), *secrets_in(each.get("env", {}))))

    def set_apart(value: Any, path: list[str]) -> Any:
        if isinstance(value, Mapping) and path[1:-1] != ["args"]:
            return {str(key): set_apart(item, [*path, key]) for key, item in value.items()}
        if not _is_secret(path[1:], value) and (path[1:] == ["name"] or redact(value) == value):
            return value
        name = re.sub(r"[^a-z0-9]+", "_", "_".join(["vault_sglang", path[0], path[-1]]).lower())
        while vault.setdefault(name, value) != value:
            name += "_"
        return _Reference(f"{{{{ {name} }}}}")

    documents = {
        "sglang.yml": {"sglang_services": [set_apart(each, [each["name"]]) for each in plain(entries)]},
        "vault.yml": vault,
    }
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 1_000_000}
    return {
        name: f"---\n{_HEADERS[name]}{yaml.dump(data, Dumper=_Dumper, **options)}"
        for name, data in documents.items()
        if data
    }


def _is_secret(path: list[str], value: Any) -> bool:
    by_name = is_secret_variable(path[-1]) if path[0] == "env" else is_secret(path[-1])
    return not isinstance(value, bool) and (by_name or holds_secret(str(value)))


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    if isinstance(text, _Reference):
        return dumper.represent_scalar("tag:yaml.org,2002:str", f"{text}", style='"')
    templated = re.search(r"\{[{%#]|^#jinja2:", text)
    return dumper.represent_scalar("!unsafe" if templated else "tag:yaml.org,2002:str", text)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(_Reference, _represent_text)
