# SPDX-License-Identifier: GPL-3.0-or-later
"""A swap replaces running servers by others with the shortest gap. A handover and its restore each make one."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from .. import _files
from .._commands import run
from .._host import lull, memory, netfilter, nvidia
from .._report import Report
from .._service.snapshot import is_serving
from .._sglang import standby
from .._sglang.command import stale_lock_removal
from .._systemd import control
from .._values import is_loopback
from . import holds, warming
from .incoming import Incoming, wait_until
from .outgoing import Drain, Outgoing, stop

_LOG_LAG_SECONDS = 0.3


class Swap:
    def __init__(
        self,
        outgoing: Sequence[Outgoing],
        incoming: Sequence[Incoming],
        report: Report,
        plain: dict[str, str] | None = None,
    ) -> None:
        self.outgoing, self.incoming, self._report = outgoing, incoming, report
        self.label = "+".join(
            dict.fromkeys([*(new.slot.name for new in incoming), *(old.slot.name for old in outgoing)])
        )
        # This says by name why a service gets a plain restart.
        self.plain = plain or {}
        self.stopped_at: float | None = None
        self._may_overlap = self._has_stopped = False
        self._scratch: list[Path] = []
        self._admitted_at: float | None = None
        coming = [each.revision for each in incoming]
        # With nothing coming, clients are better refused at once.
        self._clients = holds.of_clients(coming and [*coming, *(each.revision for each in outgoing)])
        self._gpus = [gpu for server in incoming for gpu in server.revision.gpus]
        self._free_before = nvidia.free_memory(self._gpus)
        self._gpus_checked_at = 0.0

    def take_charge(self) -> None:
        """Keep systemd and the operator from starting or restarting the units by themselves."""
        for old in self.outgoing:
            old.hold()
            self._scratch += old.scratch_files()
        for server in self.incoming:
            server.hold(gated=self._may_overlap and server.slot.name not in self.plain)
        control.systemctl("daemon-reload")

    def warm(self, watch: Callable[[], None]) -> None:
        """Start the standbys and read the weights while the old servers serve. `watch` may raise to give up."""
        self._may_overlap = any(is_serving(control.status(old.slot.unit), old.revision.port) for old in self.outgoing)
        if not self._may_overlap:
            self.plain |= {old.slot.name: "the old server was not serving" for old in self.outgoing}
            self.take_charge()
            return
        for server in self.incoming:
            if reason := self.plain.get(server.slot.name) or self._obstacle(server):
                self._go_plain(server, reason)
        self.take_charge()
        holds.of_gates((each.revision.host, each.gate.port) for each in self.incoming if each.gate).begin()

        # The imports run while the weights are read.
        for server in self._standbys():
            self._report.enter(self.label, "standby", f"starting revision {server.revision.number} beside the old one")
            server.start()
        if self.incoming:
            self._report.enter(self.label, "warm", "reading the weights into memory")
            coming, going = [each.revision for each in self.incoming], [each.revision for each in self.outgoing]
            warming.warm(coming, going, self._report, self._watching(watch))

    def await_standbys(self, watch: Callable[[], None]) -> None:
        if not self._standbys():
            return
        watch_all = self._watching(watch)
        self._report.enter(self.label, "standby", "waiting for it to reach its gate")
        wait_until(lambda: all(each.gate and each.gate.reached() for each in self._standbys()), watch_all, 0.1)
        # The log is a moment behind, and its lines tell when the gate is polled.
        deadline = time.monotonic() + _LOG_LAG_SECONDS
        wait_until(lambda: self._polls_are_known() or time.monotonic() > deadline, watch_all, 0.02)
        self._gpus_checked_at = 0
        watch_all()

    def stop_old(self, *, in_a_lull: bool = True) -> None:
        """Hold new clients from here on, and stop the old servers."""
        drains = [Drain(old) for old in self.outgoing]
        for status in [*(drain.status for drain in drains), *(each.status for each in self._standbys())]:
            # A server that cannot reach itself fails its warm-up.
            self._clients.admit(status.cgroup)
        self._watch_standbys()
        if drains:
            self._report.enter(self.label, "drain", "letting running requests finish")
        if in_a_lull and self.incoming and drains:
            self.stopped_at = self._await_lull(drains)
        else:
            self._clients.begin()
            self.stopped_at = time.monotonic() if drains else None
        stop(drains, self._report)
        self._has_stopped = True
        nvidia.wait_for_release([gpu for old in self.outgoing for gpu in old.revision.gpus])

    def start_new(self) -> None:
        for server in self.incoming:
            self._report.enter(self.label, "start", f"loading revision {server.revision.number} of {server.slot.name}")
            if server.gate:
                run(stale_lock_removal(server.revision.cache), check=False)
                server.open_gate()
            else:
                # An old unit may still hold the cgroup of the name that the new one starts under.
                wait_until(self._have_the_old_gone, lambda: None, 0.01)
                server.start()
                self._clients.admit(server.status.cgroup)
            # They start in turn, since servers that share a GPU each size themselves by what is free.
            wait_until(server.ready, server.watch)

    def admit_clients(self) -> None:
        if self._clients.is_active:
            self._clients.end()
            self._admitted_at = time.monotonic()

    def outage(self, server: Incoming, since: float | None = None) -> float | None:
        """Return the seconds for which new clients could not get an answer."""
        since, until = since or self.stopped_at, self._admitted_at or server.answered_at
        return round(until - since, 2) if since and until else None

    def close(self) -> None:
        for server in self.incoming:
            server.close()
        # RemoveIPC does not act while a standby runs as the same user.
        stale = self._scratch if self._has_stopped else []
        for path in stale:
            with suppress(OSError):
                _files.remove(path)

    def _have_the_old_gone(self) -> bool:
        return all(control.status(old.slot.unit).state != "deactivating" for old in self.outgoing)

    def _watching(self, watch: Callable[[], None]) -> Callable[[], None]:
        def watch_all() -> None:
            watch()
            self._watch_standbys()

        return watch_all

    def _standbys(self) -> list[Incoming]:
        return [server for server in self.incoming if server.gate]

    def _polls_are_known(self) -> bool:
        return all(server.gate and server.gate.polled_at for server in self._standbys())

    def _await_lull(self, drains: Sequence[Drain]) -> float:
        began, gate = time.monotonic(), self.incoming[0].gate

        def watch() -> None:
            self._watch_standbys()
            self._report.progress(f"serving on until no long request is running ({time.monotonic() - began:.0f} s)")

        def before_hold() -> None:
            if gate:
                gate.wait_until_before_poll(max(each.seconds_if_idle() for each in drains))

        listeners, limit = [each.listener for each in drains if each.serving], max(old.timeout for old in self.outgoing)
        return lull.begin_hold(listeners, self._clients, limit, watch, before_hold)

    def _obstacle(self, server: Incoming) -> str | None:
        revision = server.revision
        if not server.policy.standby:
            return "standby is switched off"
        before = [old.revision for old in self.outgoing if old.slot.name == server.slot.name]
        if hooks := [hook for each in (revision, *before) for hook in each.own_hooks]:
            return f"its {hooks[0]} would act beside another server"
        if not is_loopback(revision.host) and (obstacle := netfilter.obstacle()):
            return f"its gate cannot be shielded from the network ({obstacle})"
        free = {gpu: self._free_before[gpu] for gpu in revision.gpus if gpu in self._free_before}
        nvlink = len(free) > 1 and nvidia.has_nvlink(next(iter(free)))
        return standby.unshareable(revision.gpus, nvidia.exclusive(free)) or standby.obstacle(
            revision.flags, revision.grammar, free, memory.available(), nvlink=nvlink
        )

    def _go_plain(self, server: Incoming, reason: str) -> None:
        self.plain[server.slot.name] = reason
        self._report.enter(self.label, "standby", f"plain restart of {server.slot.name}: {reason}")

    def _watch_standbys(self) -> None:
        standbys = self._standbys()
        for server in standbys:
            if server.gate and server.gate.reached():
                # It is waiting for us, not stalled.
                server.note_progress()
            server.watch()
        if not standbys or time.monotonic() - self._gpus_checked_at < 0.5:
            return
        self._gpus_checked_at = time.monotonic()
        if reason := standby.overreach(self._free_before, nvidia.free_memory(self._gpus)):
            stop([Drain(Outgoing(server.slot, server.revision, {}, 0)) for server in standbys], self._report)
            for server in standbys:
                self._go_plain(server, reason)
                server.hold(gated=False)
            control.systemctl("daemon-reload")
