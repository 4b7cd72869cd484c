# SPDX-License-Identifier: GPL-3.0-or-later
"""Running commands and waiting for conditions."""

from __future__ import annotations

import subprocess
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class LabError(Exception):
    """The lab itself failed."""


def run(*argv: object, **options: Any) -> str:
    """Return a command's output; quote it in a LabError if the command fails."""
    words = [str(word) for word in argv]
    result = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        raise LabError(f"{' '.join(words)} exited with {result.returncode}:\n{(result.stdout + result.stderr)[-4000:]}")
    return result.stdout


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 60, pause: float = 0.1) -> T:
    """Return the first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
    return value
