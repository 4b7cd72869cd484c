# SPDX-License-Identifier: GPL-3.0-or-later
"""A service has these options."""

from __future__ import annotations

from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.module_utils.common.validation import check_type_list

from .._checks.expectations import EXPECT_OPTIONS
from .._errors import Refused
from .._runtime import recipe
from .._secrets import without_echoed_value

# They have no defaults here, since an option that was left out must be told from one that was given.
SERVICE: dict[str, dict[str, Any]] = {
    "name": {"type": "raw"},
    "state": {"type": "str", "choices": ["started", "stopped", "restarted", "absent"]},
    "model": {"type": "str"},
    "model_revision": {"type": "raw"},
    "version": {"type": "raw"},
    "python": {"type": "str"},
    "runtime": {"type": "dict", "options": recipe.OPTIONS},
    "launcher": {"type": "list", "elements": "str"},
    "adopts": {"type": "str"},
    "allow_kill_by_name": {"type": "bool"},
    "user": {"type": "str"},
    "host": {"type": "str"},
    "port": {"type": "int"},
    "api_key": {"type": "raw", "no_log": True},
    "allow_unauthenticated": {"type": "bool"},
    "firewall": {"type": "bool"},
    "reasoning_parser": {"type": "raw"},
    "tool_call_parser": {"type": "raw"},
    "args": {"type": "dict"},
    "env": {"type": "dict"},
    "gpus": {"type": "list", "elements": "raw"},
    "share_gpus": {"type": "bool"},
    "numa_node": {"type": "int"},
    "unit": {"type": "dict"},
    "drain_timeout": {"type": "int"},
    "stall_timeout": {"type": "int"},
    "standby": {"type": "bool"},
    "expect": {"type": "dict", "options": EXPECT_OPTIONS},
}
SERVICES: dict[str, dict[str, Any]] = {
    "services": {"type": "list", "elements": "dict", "options": SERVICE},
    "runtime": SERVICE["runtime"],
}


def validated(parameters: dict[str, Any]) -> dict[str, Any]:
    """Check services for a caller that does not declare their options itself."""
    result = ArgumentSpecValidator(SERVICES).validate(parameters)
    if result.error_messages:
        raise Refused(without_echoed_value(result.error_messages[0]))
    return dict(result.validated_parameters)


def names(value: Any) -> list[str]:
    """Read names from a list, or from a survey's text, which is empty for none and has commas for several."""
    return [name for item in check_type_list(value or []) if (name := str(item).strip())]
