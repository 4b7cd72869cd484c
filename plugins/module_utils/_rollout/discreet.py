# SPDX-License-Identifier: GPL-3.0-or-later
"""What the modules that handle services' secrets have in common."""

from __future__ import annotations

import os
from typing import Any, NoReturn

from ansible.module_utils.basic import AnsibleModule

from .._errors import Refused
from .._secrets import without_echoed_value
from .._systemd import control


class DiscreetModule(AnsibleModule):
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


def require_root_and_systemd() -> None:
    if os.geteuid():
        raise Refused("this needs root on the host: run with --become, or set ansible_become: true")
    control.require_systemd()
