# SPDX-License-Identifier: GPL-3.0-or-later
"""What the modules that check any URL have in common."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from .._engine.client import DEFAULT_TIMEOUT, Client
from .._errors import Failure
from .expectations import Expectations
from .suite import verify

if TYPE_CHECKING:
    from collections.abc import Collection

    from ansible.module_utils.basic import AnsibleModule

SERVER_OPTIONS: dict[str, dict[str, Any]] = {
    "url": {"type": "str", "default": "http://127.0.0.1:30000"},
    "api_key": {"type": "str", "no_log": True},
    "timeout": {"type": "float", "default": DEFAULT_TIMEOUT},
    "validate_certs": {"type": "bool", "default": True},
}


def client_of(params: dict[str, Any]) -> Client:
    return Client(**{name: params[name] for name in SERVER_OPTIONS})


def check_and_exit(module: AnsibleModule, leave_out: Collection[str]) -> None:
    params = module.params
    parsers = [
        None if params.get(name) == "none" else params.get(name) for name in ("reasoning_parser", "tool_call_parser")
    ]
    try:
        expected = Expectations.from_options({**params, "skip": [*params["skip"], *leave_out]}, parsers[0], parsers[1])
        outcomes = verify(client_of(params), expected, alive=lambda: True, report=module.debug)
    except Failure as error:
        module.fail_json(msg=str(error))
    checks = [asdict(outcome) for outcome in outcomes]
    for outcome in outcomes:
        if outcome.status == "inconclusive":
            module.warn(f"{outcome.name} is inconclusive: {outcome.message}")
    if failures := [f"{outcome.name}: {outcome.message}" for outcome in outcomes if outcome.status == "failed"]:
        module.fail_json(msg="\n".join(failures), checks=checks)
    module.exit_json(changed=False, checks=checks)
