# SPDX-License-Identifier: GPL-3.0-or-later
"""The modules that check any URL share these options and steps."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from .._errors import Failure, Refused
from .._http import DEFAULT_TIMEOUT, Client
from .._sglang.server import describe
from .._values import text
from .expectations import Expectations
from .suite import failures_in, verify

if TYPE_CHECKING:
    from ansible.module_utils.basic import AnsibleModule

SERVER_OPTIONS: dict[str, dict[str, Any]] = {
    "url": {"type": "str", "default": "http://127.0.0.1:30000"},
    "api_key": {"type": "str", "no_log": True},
    "timeout": {"type": "float", "default": DEFAULT_TIMEOUT},
    "validate_certs": {"type": "bool", "default": True},
}
_PARSER_OPTIONS = ("reasoning_parser", "tool_call_parser")


def client_of(params: dict[str, Any]) -> Client:
    url, key = text(params["url"], "url"), text(params["api_key"], "api_key")
    return Client(url, key, params["timeout"], params["validate_certs"])


def check_and_exit(module: AnsibleModule, leave_out: Collection[str]) -> None:
    params = module.params
    try:
        client, parsers = client_of(params), {option: _parser(params, option) for option in _PARSER_OPTIONS}
        options = {**params, "skip": [*params["skip"], *leave_out]}
        expected = Expectations.from_options(options, parsers["reasoning_parser"], parsers["tool_call_parser"])
        outcomes = verify(client, expected, alive=lambda: True, report=module.debug)
        failures = failures_in(outcomes)
        if not failures:
            _warn_of_other_parsers(module, client, parsers)
    except Failure as error:
        module.fail_json(msg=str(error))
    checks = [asdict(outcome) for outcome in outcomes]
    for outcome in outcomes:
        if outcome.status == "inconclusive":
            module.warn(f"{outcome.name} is inconclusive: {outcome.message}")
    if failures:
        module.fail_json(msg="\n".join(failures), checks=checks)
    module.exit_json(changed=False, checks=checks)


def _parser(params: dict[str, Any], option: str) -> str | None:
    name = text(params.get(option, "none"), option).lower()
    if not name:
        raise Refused(f"{option} is empty: give auto, none or a parser's name")
    # YAML reads no and off as false.
    return None if name in ("none", "false") else name


def _warn_of_other_parsers(module: AnsibleModule, client: Client, parsers: dict[str, str | None]) -> None:
    """Warn without failing, since SGLang reports some parsers under their newer name."""
    for option, name in parsers.items():
        if name not in (None, "auto") and (actual := getattr(describe(client), option)) not in (None, name):
            module.warn(f"{option} is {name}, but the server has {actual}")
