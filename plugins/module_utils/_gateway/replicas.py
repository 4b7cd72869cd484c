# SPDX-License-Identifier: GPL-3.0-or-later
"""A replica may leave only while its model has enough live ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from .._errors import Refused
from .._http import Client
from .._sglang import server

_AT_ONCE = 4


def is_live(url: str) -> bool:
    return server.is_live(Client(url, validate_certs=False))


def live_among(urls: Sequence[str], probe: Callable[[str], bool] = is_live) -> list[str]:
    with ThreadPoolExecutor(max(1, len(urls))) as pool:
        return [url for url, live in zip(urls, pool.map(probe, urls), strict=True) if live]


def require_spare(
    model: str, leaving: Sequence[str], staying: Sequence[str], minimum: int, probe: Callable[[str], bool] = is_live
) -> None:
    """Refuse unless `minimum` replicas stay live. Ask only as many as it takes, so that a large fleet is cheap."""
    live: list[str] = []
    staying = [url for url in dict.fromkeys(staying) if url not in leaving]
    unasked = list(staying)
    while unasked and len(live) < minimum:
        count = max(minimum - len(live), _AT_ONCE)
        live, unasked = live + live_among(unasked[:count], probe), unasked[count:]
    # Replacing a replica that is already down takes nothing away.
    if len(live) < minimum and (serving := live_among(leaving, probe)):
        silent = [url for url in staying if url not in live]
        raise Refused(
            f"taking out {', '.join(serving)} would leave {len(live)} live replicas of {model}, and {minimum} must stay"
            + (f"; no answer from {', '.join(silent)}" if silent else "")
            + ". Repair the others first, or lower sglang_min_replicas"
        )
