# SPDX-License-Identifier: GPL-3.0-or-later
"""A swap replaces running servers by others with the shortest gap. A handover and its restore each make one."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from .._commands import run
from .._errors import Failure
from .._host import accounts, memory, nvidia
from .._report import Report
from .._service.revision import Revision
from .._sglang import resources, standby
from .._sglang.command import stale_lock_removal
from .._systemd import control
from . import warming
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
        self._gpus = [gpu for server in incoming for gpu in server.revision.gpus]
        self._free_before = nvidia.free_memory(self._gpus)
        self._gpus_checked_at = 0.0

    def warm(self, watch: Callable[[], None], *, overlap: bool = True) -> None:
        """Start the standbys and read the weights while the old servers serve. `watch` may raise to give up."""
        if overlap and not any(Drain(server).serving for server in self.outgoing):
            overlap = False
            self.plain |= {old.slot.name: "the old server was not serving" for old in self.outgoing}
        for old in self.outgoing:
            old.hold()
        for server in self.incoming:
            self._hold(server, overlap=overlap)
        control.systemctl("daemon-reload")
        if not overlap:
            return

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

    def stop_old(self) -> None:
        drains = [Drain(old) for old in self.outgoing]
        if not drains:
            return
        self._watch_standbys()
        self._report.enter(self.label, "drain", "letting running requests finish")
        if self.incoming and (gate := self.incoming[0].gate):
            gate.wait_until_before_poll(max(each.seconds_if_idle() for each in drains))
        self.stopped_at = time.monotonic()
        stop(drains, self._report)
        nvidia.wait_for_release([gpu for old in self.outgoing for gpu in old.revision.gpus])

    def start_new(self) -> None:
        for server in self.incoming:
            self._report.enter(self.label, "start", f"loading revision {server.revision.number} of {server.slot.name}")
            if server.gate:
                run(stale_lock_removal(server.revision.cache), check=False)
            else:
                server.start()
            server.open_gate()
            # They start in turn, since servers that share a GPU each size themselves by what is free.
            wait_until(server.ready, server.watch)

    def outage(self, server: Incoming, since: float | None = None) -> float | None:
        """Return the seconds from the request to stop until the new server first answered."""
        since = since or self.stopped_at
        return round(server.answered_at - since, 2) if since and server.answered_at else None

    def close(self) -> None:
        for server in self.incoming:
            server.close()
        # RemoveIPC does not act while a standby runs as the same user.
        for old in self.outgoing:
            if (account := accounts.find(old.revision.user)) and accounts.is_ours(account):
                resources.remove_segments(account.pw_uid)

    def _watching(self, watch: Callable[[], None]) -> Callable[[], None]:
        def watch_all() -> None:
            watch()
            self._watch_standbys()

        return watch_all

    def _standbys(self) -> list[Incoming]:
        return [server for server in self.incoming if server.gate]

    def _polls_are_known(self) -> bool:
        return all(server.gate and server.gate.polled_at for server in self._standbys())

    def _hold(self, server: Incoming, *, overlap: bool) -> None:
        if overlap:
            reason = None if server.policy.standby else "standby is switched off"
            reason = self.plain.get(server.slot.name, reason)
            reason = reason or self._obstacle(server.revision)
            if not reason:
                try:
                    server.hold(gated=True)
                    return
                except Failure as failure:
                    reason = f"its gate cannot be shielded from the network ({failure})"
            self._go_plain(server, reason)
        server.hold(gated=False)

    def _obstacle(self, revision: Revision) -> str | None:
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
            stop([Drain(Outgoing(server.slot, server.revision, 0)) for server in standbys], self._report)
            for server in standbys:
                self._go_plain(server, reason)
                server.hold(gated=False)
            control.systemctl("daemon-reload")
