# SPDX-License-Identifier: GPL-3.0-or-later
"""The running gateway accepts a change of its workers at once but acts later, so each change is awaited."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._errors import Failure
from .._http import Client
from . import keys
from .settings import UNIT, Settings

_HOLD_PAUSE_MS = 250
_NEVER = 2**31
_PROBE_MARK = "-gpufleet-probe-"
# Running requests finish anyway, and a worker cannot come back before it has left.
_HEALTH = {"drain_settle_secs": 1}
_REVISION_LABEL = "gpufleet-revision"


@dataclass(frozen=True)
class Worker:
    id: str
    url: str
    model: str
    status: str
    held: bool
    labels: dict[str, str]
    # It has its own limit of failed health checks.
    patience: int | None = None

    @property
    def ready(self) -> bool:
        return self.status == "ready"

    @property
    def ordinary(self) -> bool:
        return not self.held and _PROBE_MARK not in self.model


Listing = dict[str, Worker]  # The keys are URLs.


def ready(listing: Listing) -> set[str]:
    return {url for url, worker in listing.items() if worker.ready}


class ControlPlane:
    def __init__(self, settings: Settings, timeout: float) -> None:
        self._settings, self._timeout = settings, timeout
        self._client = Client(settings.url, settings.admin_key, timeout, validate_certs=False)

    def workers(self) -> Listing:
        return {
            entry["url"]: Worker(
                id=entry["id"],
                url=entry["url"],
                model=entry.get("model_id") or "",
                status=entry["status"],
                held=entry.get("health", {}).get("failure_threshold") == _NEVER,
                labels=entry.get("labels", {}),
                patience=entry.get("health", {}).get("failure_threshold"),
            )
            for entry in self._client.get("/workers")["workers"]
        }

    def wait(self, reached: Callable[[Listing], bool], what: str, patience: float | None = None) -> Listing:
        patience = patience or self._timeout
        deadline = time.monotonic() + patience
        while not reached(listing := self.workers()):
            if time.monotonic() > deadline:
                raise Failure(f"the gateway did not {what} within {patience:g} s: see journalctl -u {UNIT}")
            time.sleep(0.05)
        return listing

    def add(self, url: str, key: str) -> None:
        """Register a worker with a key of its own, which the manifest cannot state. It is lost at a restart."""
        self._client.post("/workers", {"url": url, "api_key": key})
        self.wait(lambda listing: url in ready(listing), f"start to use {url}")

    def hold(self, worker: Worker) -> None:
        """Retry this model's requests for the whole hold, and never give its worker up."""
        resilience = {
            "max_retries": self._settings.hold_seconds * 1000 // _HOLD_PAUSE_MS + 1,
            "initial_backoff_ms": _HOLD_PAUSE_MS,
            "max_backoff_ms": _HOLD_PAUSE_MS,
            "jitter_factor": 0,
            "disable_circuit_breaker": True,
        }
        self._replace(worker, resilience=resilience, health={"check_interval_secs": 1, "failure_threshold": _NEVER})

    def refresh(self, worker: Worker, patience: int | None = None) -> Worker:
        """End a hold, and make the gateway ask the worker again what it serves."""
        return self._replace(worker, health={**_HEALTH, "failure_threshold": patience})

    def set_apart(self, worker: Worker) -> Worker:
        """Rename the worker's model until `refresh`, so that no client reaches it and no probe its peers."""
        return self._replace(worker, models=[{"id": f"{worker.model}{_PROBE_MARK}{secrets.token_hex(4)}"}])

    def _replace(self, worker: Worker, **overrides: Any) -> Worker:
        revision = secrets.token_hex(4)
        # By these labels the gateway knows the worker for one of its manifest's.
        labels = {name: value for name, value in worker.labels.items() if name.startswith("smg.ai/")}
        specification = {
            "url": worker.url,
            "api_key": keys.of_worker(worker.url, self._settings) or None,
            "labels": {**labels, _REVISION_LABEL: revision},
            # A model keeps the last retry settings given, so the usual ones have to be spelled out.
            "resilience": {"max_retries": int(self._settings.args["retry-max-retries"])},
            "health": _HEALTH,
            **overrides,
        }
        self._client.put(f"/workers/{worker.id}", specification)

        def replaced(listing: Listing) -> bool:
            found = listing.get(worker.url)
            return bool(found and found.ready and found.labels.get(_REVISION_LABEL) == revision)

        return self.wait(replaced, f"update {worker.url}")[worker.url]
