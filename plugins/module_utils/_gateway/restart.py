# SPDX-License-Identifier: GPL-3.0-or-later
"""The gateway is restarted in a lull, and its clients wait until it has its workers back."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress

from .. import _files
from .._errors import Failure
from .._host import lull
from .._host.netfilter import Hold
from .._http import Client
from .._systemd import control, log
from . import replicas, roster
from .control_plane import ControlPlane, ready
from .roster import Member
from .settings import SECRETS_FILE, UNIT, Settings

START_SECONDS = 60
_LULL_SECONDS = 120
# This outlasts a stop, a failed start and the way back. It matters only if the connection to the host is lost.
_HOLD_SECONDS = 300
_ANSWER_SECONDS = 5
_LOG_LINES = 8


def replace(old: Settings | None, new: Settings, members: Mapping[str, Member] | None = None) -> None:
    """Start it with the new settings and, if given, other workers. After a failure it runs as before."""
    before = roster.load()
    in_use = _workers_in_use(old) if old else set()
    if members is not None:
        # Those that were parked have just answered to the new key.
        in_use = roster.serving(members) & (in_use | {member.url for member in before.values() if member.parked})
    is_up = old is not None and control.status(UNIT).up
    hold = Hold("gateway", [(each.host, each.port) for each in (old, new) if each and is_up], _HOLD_SECONDS)
    try:
        lull.begin_hold([lull.Listener(old.port)] if old and is_up else [], hold, _LULL_SECONDS)
        _start(new, members or before)
        _await_workers(new, in_use)
    except (Failure, OSError) as failure:
        if not old:
            control.systemctl("stop", UNIT, check=False)
            raise
        try:
            _start(old, before)
        except (Failure, OSError) as second:
            down = "" if control.status(UNIT).state == "active" else "THE GATEWAY IS DOWN. "
            raise Failure(f"{failure}\n{down}Its previous settings could not be restored: {second}") from None
        with suppress(Failure):
            _await_workers(old, in_use & roster.serving(before))
        raise Failure(f"{failure}\nIt runs with its previous settings again.") from None
    finally:
        hold.end()


def _workers_in_use(settings: Settings) -> set[str]:
    try:
        return ready(ControlPlane(settings, _ANSWER_SECONDS).workers()) & roster.serving(roster.load())
    except Failure:
        return set()


def _await_workers(settings: Settings, urls: set[str]) -> None:
    """Fail unless the gateway uses its live workers again, since it is otherwise down for its clients."""
    gateway = ControlPlane(settings, START_SECONDS)
    with suppress(Failure):
        gateway.wait(lambda now: ready(now) >= urls, "take its workers back")
    if unused := replicas.live_among(sorted(urls - ready(gateway.workers()))):
        raise Failure(f"with its new settings the gateway does not use {', '.join(unused)}: see journalctl -u {UNIT}")


def _start(settings: Settings, members: Mapping[str, Member]) -> None:
    for path, text in settings.files().items():
        _files.write(path, text, 0o600 if path == SECRETS_FILE else 0o644)
    control.systemctl("daemon-reload")
    began = time.time()
    # A restart is one job, which systemd finishes even if this run is cut off.
    control.systemctl("restart", "--no-block", UNIT, check=False)
    # The old process takes no more requests, so clients never meet two sets of workers.
    roster.save(members)
    while control.status(UNIT).has_job:
        time.sleep(0.02)
    deadline = time.monotonic() + START_SECONDS
    client = Client(settings.url, settings.admin_key, validate_certs=False)
    while client.status("/workers") != 200:
        if control.status(UNIT).state != "active" or time.monotonic() > deadline:
            raise Failure("the gateway did not start:\n" + "\n".join(log.read(UNIT, began)[-_LOG_LINES:]))
        time.sleep(0.1)
