# SPDX-License-Identifier: GPL-3.0-or-later
"""Long commands that show they are alive."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from .._commands import run
from .report import Report


def run_with_progress(
    argv: Sequence[str], report: Report, label: str | Callable[[], str], stdin: str = "", **options: Any
) -> str:
    began = time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        command = pool.submit(run, argv, stdin=stdin, **options)
        while wait([command], timeout=5).not_done:
            report.say(f"{label if isinstance(label, str) else label()} ({time.monotonic() - began:.0f} s)")
    return command.result().stdout
