# SPDX-License-Identifier: GPL-3.0-or-later
"""Programs are run here, since a detached job has no AnsibleModule and so no run_command."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from typing import Any

from ._errors import Failure

PIPE = subprocess.PIPE
STDOUT = subprocess.STDOUT
_ERROR_TAIL = 2000


def spawn(argv: Sequence[str], **options: Any) -> subprocess.Popen[str]:
    """Start a program with text pipes; `options` go to Popen."""
    options = {"stdin": subprocess.DEVNULL, "stdout": PIPE, "stderr": PIPE, **options}
    try:
        return subprocess.Popen(argv, encoding="utf-8", errors="replace", **options)  # pylint: disable=ansible-bad-function
    except OSError as error:
        raise Failure(f"cannot run {argv[0]}: {error.strerror}") from error


def run(
    argv: Sequence[str], *, check: bool = True, stdin: str = "", timeout: float | None = None, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Run a program to its end. With `check`, a non-zero exit is a Failure that quotes its output."""
    process = spawn(argv, stdin=PIPE, **options)
    try:
        stdout, stderr = process.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        # It is not waited for, since one that is stuck in a driver outlives even this.
        process.kill()
        raise Failure(f"{argv[0]} did not finish within {timeout:g} s") from None
    if check and process.returncode:
        output = (stderr or stdout or "").strip()[-_ERROR_TAIL:]
        raise Failure(f"{' '.join(argv[:3])} exited with status {process.returncode}: {output}")
    return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)
