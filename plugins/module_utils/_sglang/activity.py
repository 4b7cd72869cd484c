# SPDX-License-Identifier: GPL-3.0-or-later
"""A server that is about to be stopped is watched for work, also once its port is closed."""

from __future__ import annotations

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from .._errors import Failure
from .._host import processes, traffic
from .._http import Client
from . import server

# A request takes this long to show in the scheduler's load, and a client to count as stalled.
_SILENT_SECONDS = 5
_IDLE_PUBLISHING_SECONDS = 1.5
_STUCK_SECONDS = 30
# Since 0.5.23 the scheduler publishes its load in this file, as MessagePack that leaves out each zero.
_PUBLISHED = re.compile(r"/dev/shm/sglang_loads_.*\.shm")
_REQUESTS = re.compile(rb"num_(running_reqs|waiting_reqs|waiting_uncached_tokens|used_tokens)")


class Activity:
    def __init__(self, pids: Sequence[int], port: int, client: Client) -> None:
        self._pids, self._port, self._client = pids, port, client
        self._last_load: int | None = None
        self._last_published, self._published_at = b"", 0.0
        self._signs: object = None
        self._changed_at = time.monotonic()

    def load(self) -> int | None:
        """Ask the server, while its port is open."""
        self._last_load = None
        with suppress(Failure, LookupError, TypeError):
            self._last_load = server.requests_inside(self._client)
        return self._last_load

    def has_work(self) -> bool:
        """Tell whether anyone would lose an answer. A silent connection may be that of a stalled client."""
        connections = traffic.connections(self._port)
        if connections is None or any(each.silence < _SILENT_SECONDS for each in connections):
            return True
        if not (published := self._published()):
            return bool(connections) and self._last_load != 0
        # An idle scheduler publishes every second, so one that does not is in a pass that it has yet to report.
        is_in_a_pass = time.monotonic() - self._published_at > _IDLE_PUBLISHING_SECONDS
        return bool(connections) and (bool(_REQUESTS.search(published)) or is_in_a_pass)

    def is_stuck(self) -> bool:
        if any(map(processes.is_suspended, self._pids)):
            return True
        # The scheduler publishes at each chunk of a prompt and every few tokens, unless a kernel is being compiled.
        published = self._published()
        signs = published, processes.work_of(processes.all_pids()).compiling if _REQUESTS.search(published) else None
        is_sending = any(
            each.since_sent < 1 and not each.is_unanswered for each in traffic.connections(self._port) or ()
        )
        if signs != self._signs or is_sending or not _REQUESTS.search(published):
            self._signs, self._changed_at = signs, time.monotonic()
        return time.monotonic() - self._changed_at > _STUCK_SECONDS

    @cached_property
    def _files(self) -> list[Path]:
        mapped = {path for pid in self._pids for path in processes.open_files(pid)}
        return [Path(path) for path in sorted(mapped) if _PUBLISHED.fullmatch(path)]

    def _published(self) -> bytes:
        with suppress(OSError):
            if (now := b"".join(path.read_bytes() for path in self._files)) != self._last_published:
                # A first look tells nothing of when it was written.
                self._last_published, self._published_at = now, time.monotonic() if self._last_published else 0.0
        return self._last_published
