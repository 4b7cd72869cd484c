# SPDX-License-Identifier: GPL-3.0-or-later
"""The text of these errors is meant for the operator."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager


class Failure(Exception):
    """Something went wrong, and the message says what."""


class Refused(Failure):
    """A mistake was found before anything was touched."""


class Damaged(Refused):
    """A record on the host cannot be read."""


@contextmanager
def about(name: str) -> Iterator[None]:
    """Name the subject in any failure."""
    try:
        yield
    except Failure as failure:
        raise type(failure)(f"{name}: {failure}") from failure


def explain(error: BaseException) -> str:
    if isinstance(error, Failure | OSError):
        return str(error)
    return f"This is a fault in gpufleet.inference:\n{''.join(traceback.format_exception(error))}"
