# SPDX-License-Identifier: GPL-3.0-or-later
"""A change that would open a server or cut its clients off has to be written out, since a lost line could cause it."""

from __future__ import annotations

from .._errors import Refused
from .._service.request import Action
from .._sglang.command import API_KEY
from .._values import is_exposed
from .change import Change


def require(change: Change) -> None:
    old, service = change.old, change.service
    if not old or not change.action.starts_server or change.action is Action.ROLLBACK:
        return
    if API_KEY in old.keys and not (service.api_key or service.allow_unauthenticated):
        raise Refused("it has a key, and the inventory gives none. To drop the key, set allow_unauthenticated: true")
    if is_exposed(old.live.host) and "host" not in service.entry:
        raise Refused(
            f"it listens on {old.live.host}, and the inventory gives no host, so other hosts would lose it. "
            f"If that is meant, set host: {service.host}"
        )
