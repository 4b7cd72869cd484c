# SPDX-License-Identifier: GPL-3.0-or-later
"""A started server waits at SGLang's launch gate, before it takes any memory for weights."""

from __future__ import annotations

import re
import time

from .._errors import Failure
from .._host import sockets
from .._http import Client
from .._values import url

_POLL_SECONDS = 1.0
_LOGGED_WHILE_POLLING = re.compile(r"Gated launch (still )?waiting for activation")


class Gate:
    def __init__(self, host: str) -> None:
        self.port = sockets.spare_port(host)
        self._client = Client(url(host, self.port))
        self._reached = False
        self.polled_at: float | None = None

    def reached(self) -> bool:
        self._reached = self._reached or self._client.status("/health", timeout=2) == 200
        return self._reached

    def open(self) -> None:
        if self._client.status("/gate/activate", method="POST", timeout=30) != 200:
            raise Failure("the new server did not answer at its gate")

    def observe(self, logged_at: float, line: str) -> None:
        if _LOGGED_WHILE_POLLING.search(line):
            self.polled_at = logged_at

    def wait_until_before_poll(self, seconds: float) -> None:
        """The server looks at its gate once a second; opening it just before saves most of that second."""
        if self.polled_at is not None:
            time.sleep((self.polled_at - seconds - time.time()) % _POLL_SECONDS)
