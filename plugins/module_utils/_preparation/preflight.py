# SPDX-License-Identifier: GPL-3.0-or-later
"""These reasons not to touch the host are found before anything is fetched or started."""

from __future__ import annotations

import os
from collections.abc import Sequence

from .. import _paths
from .._errors import Refused, about
from .._host import accounts, sockets
from .._plan import claims
from .._plan.change import Change
from .._service.request import Action
from .._service.service import Service
from .._service.slots import Slot
from .._systemd import control
from . import hardware


def require_possible(changes: Sequence[Change]) -> None:
    # A server that this run stops or restarts lets go of its port in time.
    leaving = [pid for each in changes if each.old and each.action.needs_handover for pid in each.old.status.pids()]
    for change in changes:
        if change.action.starts_server:
            with about(change.name):
                claim = claims.wanted_by(change)
                sockets.require_free(claim.host, claim.port, leaving)
                _require_our_unit(change)
                hardware.require_working_driver(change)
                if change.action is not Action.ROLLBACK:
                    _require_local_parts(change.service)


def _require_our_unit(change: Change) -> None:
    old, slot = change.old, Slot(change.name, "a", change.store.adopted)
    if old and old.live.kills_to_start and not change.service.policy.allow_kill_by_name:
        raise Refused(
            f"{old.slot.unit} kills processes by name when it starts, as it would after a failed change. "
            "Take that out of it, or set allow_kill_by_name: true"
        )
    usual, path = slot.usual_name, _paths.UNITS / slot.usual_name
    ours = path.resolve() in (slot.path.resolve(), slot.other.path.resolve()) or (old and old.slot.unit == usual)
    if not ours and (os.path.lexists(path) or (not old and control.status(usual).loaded)):
        raise Refused(f"{usual} exists and is not ours, or is masked: choose another name, or run the playbook adopt")
    if not old and (drop_ins := slot.drop_ins()):
        raise Refused(f"{drop_ins[0]} would apply to it: move that into the option unit, or remove it")


def _require_local_parts(service: Service) -> None:
    """No download can supply these."""
    if service.model.startswith("/") and not os.path.exists(service.model):
        raise Refused(f"the model {service.model} does not exist on this host")
    if service.python and not os.access(service.python, os.X_OK):
        raise Refused(f"the interpreter {service.python} does not exist on this host")
    if service.user and not accounts.find(service.user):
        raise Refused(f"the user {service.user} does not exist on this host")
    if service.numa_node is not None and not os.path.isdir(f"/sys/devices/system/node/node{service.numa_node}"):
        raise Refused(f"this host has no NUMA node {service.numa_node}")
