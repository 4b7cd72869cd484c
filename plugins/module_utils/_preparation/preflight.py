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
from .._service.snapshot import Deployment
from .._sglang import command as sglang
from .._sglang.resources import weight_files
from .._systemd import control
from . import hardware


def require_possible(changes: Sequence[Change], *, force: bool) -> None:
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
                if change.old and change.old.is_healthy and not force:
                    _require_a_way_back(change.old)


def _require_our_unit(change: Change) -> None:
    old, slot = change.old, Slot(change.name, "a", change.store.adopted)
    if old and old.live.kills_to_start and not change.service.policy.allow_kill_by_name:
        raise Refused(
            f"{old.slot.unit} kills processes by name when it starts, as it would after a failed change. "
            "Take that out of it, or set allow_kill_by_name: true"
        )
    usual, path = slot.usual_name, _paths.UNITS / slot.usual_name
    is_free = not os.path.lexists(path) and (old or not control.status(usual).loaded)
    ours = old and path.resolve() in (old.slot.public_path.resolve(), old.slot.path) and not path.is_char_device()
    if not (is_free or ours):
        raise Refused(f"{usual} exists and is not ours, or is masked: choose another name, or run the playbook adopt")
    account = None if change.service.user else accounts.find(f"sglang-{change.name}")
    if account and not accounts.is_ours(account) and not (old and old.live.user == account.pw_name):
        raise Refused(
            f"the user {account.pw_name} exists and is not ours. To run as it, with its groups, "
            f"set user: {account.pw_name}; or choose another name"
        )
    if not old and (drop_ins := slot.drop_ins()):
        raise Refused(f"{drop_ins[0]} would apply to it: move that into the option unit, or remove it")


def _require_a_way_back(old: Deployment) -> None:
    """A model whose files were replaced in place only gets a warning, since that is how one is updated."""
    live = old.live
    models = [path for path in sglang.models(live.flags) if path.startswith("/")]
    needed = [*models, *([] if live.requested_version else [live.python])]
    lost = [path for path in needed if not os.path.exists(path)]
    for model in set(models) & set(old.altered_paths):
        is_emptied = live.flags.get("load-format") != ["dummy"] and not weight_files({sglang.MODEL: [model]})
        lost += [model] if is_emptied or os.path.islink(model) else []
    if lost:
        raise Refused(
            f"what the running revision loaded from {lost[0]} is gone, so nothing could serve if this change failed. "
            "Put it back, or accept that risk with -e sglang_force=true"
        )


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
