# SPDX-License-Identifier: GPL-3.0-or-later
"""A server is stopped in a lull, so that one client's long request does not become everyone's outage."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from . import traffic
from .netfilter import Hold

# A client that is held for no longer than this gets in with its second retry, after 3 s.
_SHORT_SECONDS = 2.5
_BETWEEN_TRIES = 5.0
_STREAM_GAP, _LONG_GAP = 0.5, 4.0
# A client that has just connected needs this long to send its request, which a stop would otherwise drop.
_ARRIVAL_SECONDS = 0.05


@dataclass(frozen=True)
class Listener:
    port: int
    # It returns the number of requests in the server, or None if that cannot be told.
    load: Callable[[], int | None] = lambda: None
    is_stuck: Callable[[], bool] = lambda: False

    def is_busy_since(self, seconds: float) -> bool:
        """Tell whether a request that is at least this old is still being served."""
        old = [each for each in traffic.connections(self.port) or () if each.since_received >= seconds]
        if any(each.since_sent < _STREAM_GAP and not each.is_unanswered for each in old):
            return True
        # An answer that has streamed for a while and pauses looks like one that has ended.
        paused = [each for each in old if each.since_sent < _LONG_GAP and each.since_received - each.since_sent > 1]
        return (bool(paused) or any(each.is_unanswered for each in old)) and self.load() != 0

    def has_settled(self, held_for: float) -> bool:
        now = traffic.connections(self.port)
        if now == [] or (load := self.load()) == 0:
            return True
        # A hold does not stop requests on open connections, so then it will get no quieter than this.
        keeps_coming = any(each.since_received < held_for - _ARRIVAL_SECONDS for each in now or ())
        return (keeps_coming or load is None) and not self.is_busy_since(held_for)


def begin_hold(
    listeners: Sequence[Listener],
    hold: Hold,
    limit: float,
    watch: Callable[[], None] = lambda: None,
    before_hold: Callable[[], None] = lambda: None,
) -> float:
    """Begin the hold in a lull, or after `limit` seconds without one, and return when it began."""
    deadline, next_try = time.monotonic() + limit, 0.0
    while True:
        listeners = [each for each in listeners if not each.is_stuck()]
        is_late = time.monotonic() >= deadline
        may_try = time.monotonic() >= next_try and not any(each.is_busy_since(_SHORT_SECONDS) for each in listeners)
        if is_late or may_try:
            before_hold()
            began = time.monotonic()
            hold.begin()
            if _settle(listeners, 0 if is_late else _SHORT_SECONDS) or is_late:
                return began
            # A request that looked short was not, so the others are let in again.
            hold.end()
            next_try = time.monotonic() + _BETWEEN_TRIES
        watch()
        time.sleep(0.2)


def _settle(listeners: Sequence[Listener], patience: float) -> bool:
    began = time.monotonic()
    while any(traffic.connections(each.port) != [] for each in listeners):
        time.sleep(_ARRIVAL_SECONDS)
        held_for = time.monotonic() - began
        if all(each.has_settled(held_for) for each in listeners):
            break
        if held_for >= patience:
            return False
    return True
