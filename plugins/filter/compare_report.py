# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
name: compare_report
short_description: The report of a comparison
version_added: 0.1.0
description: Used by the role C(gpufleet.inference.sglang_compare).
author: gpufleet.inference contributors (@gpufleet)
positional: service, changes, about
options:
  _input:
    description: By variant, its C(levels) and C(checks), or the C(stage) at which it failed and the C(error).
    type: dict
    required: true
  service:
    description: The original service.
    type: dict
    required: true
  changes:
    description: The options that each variant changes, by its name.
    type: dict
    required: true
  about:
    description: The C(host) and the C(time).
    type: dict
    required: true
"""

EXAMPLES = r"""
report: "{{ outcomes | gpufleet.inference.compare_report(service, changes, {'host': 'llm1', 'time': now() | string}) }}"
"""

RETURN = r"""
_value:
  description: The result as data (C(json)), as a page (C(html)) and in a few lines (C(summary)).
  type: dict
"""

from collections.abc import Callable, Mapping
from typing import Any

from ..plugin_utils._compare import page, results


def compare_report(
    outcomes: Mapping[str, Any], service: dict[str, Any], changes: Mapping[str, Any], about: Mapping[str, Any]
) -> dict[str, Any]:
    result = results.document(service, changes, outcomes, about)
    return {"json": result, "html": page.page(result), "summary": results.summary(result)}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"compare_report": compare_report}
