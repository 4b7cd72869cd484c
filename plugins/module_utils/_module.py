# SPDX-License-Identifier: GPL-3.0-or-later
"""The modules share these ways of answering."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, NoReturn

from ansible.module_utils.basic import AnsibleModule

from . import _paths
from ._errors import Failure, Refused
from ._report import Report
from ._secrets import without_echoed_value


class QuietModule(AnsibleModule):
    """Free-form options such as `env` can hold secrets, so no argument is logged on the host or echoed."""

    def __init__(self, **specification: Any) -> None:
        super().__init__(**specification)  # type: ignore[no-untyped-call]
        # Services must be able to enter the folders that we make. Secrets get their own modes.
        os.umask(0o022)

    def log(self, msg: str, log_args: dict[str, Any] | None = None) -> None:
        pass

    def exit_json(self, **result: Any) -> NoReturn:
        super().exit_json(invocation={}, **result)

    def fail_json(self, msg: str, **result: Any) -> NoReturn:
        super().fail_json(without_echoed_value(msg), invocation={}, **result)

    def answer(self, work: Callable[[Report], object]) -> NoReturn:
        """Exit with the work's result or failure."""
        report = Report()
        # Ansible would also blank the names and actions that a fleet acts on, so the report takes its secrets over.
        report.redact.add(self.no_log_values)
        self.no_log_values.clear()

        def as_root() -> object:
            require_root_and_systemd()
            return work(report)

        self.exit_json(**report.outcome_of(as_root))


def require_root_and_systemd() -> None:
    if os.geteuid():
        raise Refused("this needs root on the host: run with --become, or set ansible_become: true")
    if not _paths.VOLATILE_UNITS.is_dir():
        raise Refused("this host does not run systemd")


def exit_with(module: AnsibleModule, work: Callable[[], dict[str, Any]]) -> NoReturn:
    """Exit a module that handles no service's secrets with the work's result and warnings, or with its failure."""
    try:
        result = work()
    except (Failure, OSError) as error:
        module.fail_json(msg=str(error))
    for warning in result.pop("warnings", ()):
        module.warn(warning)
    module.exit_json(**{"changed": False, **result})
