# SPDX-License-Identifier: GPL-3.0-or-later
"""`sglang_services`, in whatever form the inventory has delivered it."""

from __future__ import annotations

from typing import Any

import yaml

from ..module_utils._errors import Refused


def listed(services: Any) -> list[Any]:
    """An INI file and `-e name=value` deliver text, which Ansible would cut at every comma."""
    if isinstance(services, str):
        try:
            services = yaml.safe_load(services)
        except yaml.YAMLError:
            # The parser's message would quote the text, with any key in it.
            raise Refused("sglang_services is text, and not a list in JSON or YAML") from None
    if not isinstance(services, (list, tuple, type(None))):
        raise Refused("sglang_services must be a list: begin each service with '- name:'")
    return list(services or ())
