# SPDX-License-Identifier: GPL-3.0-or-later
"""An inventory delivers `sglang_services` in many forms, which are made plain here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import yaml

from ..module_utils._errors import Refused
from ._numerals import TextLoader


def listed(services: Any) -> list[Any]:
    """An INI file and `-e name=value` deliver text, which Ansible would cut at every comma."""
    if isinstance(services, str):
        try:
            services = yaml.load(services, TextLoader)
        except (yaml.YAMLError, ValueError):
            # The parser's message would quote the text, with any key in it.
            raise Refused("sglang_services is text, and not a list in JSON or YAML") from None
    if not isinstance(services, (list, tuple, type(None))):
        raise Refused("sglang_services must be a list: begin each service with '- name:'")
    return list(services or ())


def plain(value: Any) -> Any:
    """Copy a value without the classes in which Ansible wraps text and vaulted values, and without what is omitted."""
    if isinstance(value, Mapping):
        items = ((plain(str(key)), plain(item)) for key, item in value.items())
        return {key: item for key, item in items if not str(item).startswith("__omit_place_holder__")}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    kind = next((kind for kind in (int, float) if isinstance(value, kind)), None)
    return kind(value) if kind else "".join([*str(value), ""])
