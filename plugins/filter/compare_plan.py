# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
name: compare_plan
short_description: The services that a comparison deploys
version_added: 0.1.0
description: Used by the role C(gpufleet.inference.sglang_compare).
author: gpufleet.inference contributors (@gpufleet)
positional: name, changes
options:
  _input:
    description: A host's services.
    type: list
    elements: dict
    required: true
  name:
    description: The service to vary. May be empty where only one is started.
    type: str
    required: true
  changes:
    description: The options that each variant changes, by its name.
    type: dict
    required: true
"""

EXAMPLES = r"""
plan: "{{ sglang_services | gpufleet.inference.compare_plan('kimi', {'plain': {}, 'tp4': {'args': {'tp-size': 4}}}) }}"
"""

RETURN = r"""
_value:
  description: The C(original) service, and under C(variants) each variant's, by its name.
  type: dict
"""

from collections.abc import Callable, Mapping
from typing import Any

from ansible.errors import AnsibleFilterError

from ..module_utils._errors import Refused
from ..plugin_utils._compare import variants
from ..plugin_utils._services import listed


def compare_plan(services: Any, name: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    try:
        original = variants.original(listed(services), name)
        return {"original": original, "variants": variants.expand(original, changes)}
    except Refused as refusal:
        raise AnsibleFilterError(str(refusal)) from None


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"compare_plan": compare_plan}
