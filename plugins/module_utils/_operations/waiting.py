# SPDX-License-Identifier: GPL-3.0-or-later
"""A run with nothing to change waits for a server that is still loading, since a green run means that it answers."""

from __future__ import annotations

import time

from .._errors import Failure
from .._host import processes
from .._report import Report
from .._service.service import Policy
from .._service.snapshot import Deployment, is_serving


def until_it_listens(old: Deployment, policy: Policy, report: Report, check_mode: bool) -> None:
    name, main = old.store.name, processes.Process(old.status.main_pid)
    if check_mode:
        report.warn(f"{name}: it does not answer yet.")
        return
    report.enter(name, "start", "waiting for the server, which is still loading")
    work, began = processes.Work(), time.monotonic()
    progress_at = began
    while not is_serving(old.status, old.live.port):
        if (now := processes.work_of(old.status.pids())).exceeds(work):
            work, progress_at = now, time.monotonic()
        if not main.alive() or time.monotonic() - progress_at > policy.stall_timeout:
            ending = f"has made no progress for {policy.stall_timeout} s" if main.alive() else "has ended"
            raise Failure(f"{name}: it is not serving, and its start {ending}: see journalctl -t sglang-{name}")
        report.progress(f"waiting for the server ({time.monotonic() - began:.0f} s)")
        time.sleep(0.2)
