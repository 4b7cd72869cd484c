# SPDX-License-Identifier: GPL-3.0-or-later
"""The target interpreter's own SGLang judges a command line."""

from __future__ import annotations

import inspect
import json
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, Any, cast

from .._commands import PIPE, spawn
from .._errors import Failure, Refused
from . import inspector
from .flags import Grammar

_TIME_LIMIT = 600


@dataclass(frozen=True)
class Installation:
    version: str
    # The sglang package comes first, then the folders of installed packages.
    folders: list[str]
    grammar: Grammar
    # These say by variable why SGLang will not start with it, or what to use instead.
    refused_variables: dict[str, str] = field(default_factory=dict)
    advice: dict[str, str] = field(default_factory=dict)


class Validation:
    """It begins to import SGLang at once, so that the caller can do other work meanwhile."""

    def __init__(self, python: str, **identity: Any) -> None:
        self._python = python
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = spawn(
                [python, "-c", inspect.getsource(inspector)], stdin=PIPE, stderr=self._log, **identity
            )
        except Failure as failure:
            raise Refused(
                f"the service's user {failure}. Set the option user to one who may, such as root"
            ) from failure
        self._limit = threading.Timer(_TIME_LIMIT, self._process.kill)
        self._limit.daemon = True
        self._limit.start()
        self._replies: list[str] = []
        self._described = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @cached_property
    def installation(self) -> Installation:
        self._described.wait()
        return Installation(**self._reply(0, f"{self._python} cannot load SGLang as the service's user"))

    def submit(self, argv: Sequence[str], readable: Sequence[str], *, resolve: bool) -> None:
        """Without `resolve`, only the flags are judged, not the model and how they fit it."""
        request = json.dumps({"argv": argv, "readable": readable, "resolve": resolve})
        # If it has died, the verdict says why.
        with suppress(BrokenPipeError), cast(IO[str], self._process.stdin) as requests:
            requests.write(request + "\n")

    def finished(self) -> bool:
        return not self._reader.is_alive()

    def require_acceptance(self) -> None:
        self._reader.join()
        self._reply(1, f"SGLang {self.installation.version} refuses this configuration")

    def close(self) -> None:
        self._limit.cancel()
        self._process.kill()
        self._process.wait()
        self._log.close()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            self._replies.append(line)
            self._described.set()
            if len(self._replies) == 2:
                break
        self._described.set()

    def _reply(self, index: int, context: str) -> dict[str, Any]:
        if index >= len(self._replies):
            status = self._process.wait()
            self._log.seek(max(0, self._log.seek(0, 2) - 1000))
            output = self._log.read().decode(errors="replace").strip()
            raise Refused(f"{context}: it ended with status {status} (the limit is {_TIME_LIMIT} s). {output}")
        reply: dict[str, Any] = json.loads(self._replies[index])
        if "error" in reply:
            raise Refused(f"{context}: {reply['error']}")
        return reply
