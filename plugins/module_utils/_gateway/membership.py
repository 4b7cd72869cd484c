# SPDX-License-Identifier: GPL-3.0-or-later
"""Taking workers out of the gateway, and bringing them in."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from .. import _files
from .._checks import suite
from .._engine.client import Client
from .._errors import Failure, Refused
from .._jobs.report import Report
from . import replicas, roster
from .control_plane import ControlPlane, Listing, Worker
from .roster import Member
from .settings import STATE, Settings

# What a gateway can spoil. The other checks are about the server alone.
CHECKS = ("generation", "reasoning", "reasoning_streamed", "tool_calls", "tool_calls_streamed", "tool_result")
_COURTESY_SECONDS = 10


@dataclass(frozen=True)
class Wish:
    name: str
    url: str | None
    state: str
    min_replicas: int
    replicas: list[str]
    checks: list[str]


def converge(options: Mapping[str, Any], report: Report, *, check_mode: bool) -> dict[str, Any]:
    wishes = [Wish(**{**entry, "url": entry["url"] and Client(entry["url"]).url}) for entry in options["workers"]]
    settings = Settings.load()
    if not settings:
        if check_mode:
            return {"changed": bool(wishes), "workers": []}
        raise Refused("no gateway is installed here: run the role sglang_gateway, or the rollout without --limit")
    report.redact.add(settings.secrets)
    if check_mode:
        members = roster.load()
        return {"changed": any(_wanted(wish, members) != members.get(wish.name) for wish in wishes), "workers": []}
    return _Change(settings, ControlPlane(settings, options["timeout"]), report).apply(wishes)


def _wanted(wish: Wish, members: Mapping[str, Member]) -> Member | None:
    known = members.get(wish.name)
    if wish.state == "absent":
        return None
    if wish.state == "drained":
        return known and replace(known, out=True)
    if known and (wish.state == "known" or not wish.url):
        return known if wish.state == "known" else replace(known, out=False)
    return Member(wish.url) if wish.url else None


def others_of(worker: Worker, listing: Listing, also: Collection[str]) -> list[Worker]:
    """The model's other workers. Those in `also` count even if they already serve it under a new name."""
    return [each for each in listing.values() if each != worker and (each.model == worker.model or each.url in also)]


class _Change:
    def __init__(self, settings: Settings, gateway: ControlPlane, report: Report) -> None:
        self._settings, self._gateway, self._report = settings, gateway, report
        self._changed = False

    def apply(self, wishes: Sequence[Wish]) -> dict[str, Any]:
        # The hosts of a batch leave at the same time, and each must see that the others have.
        with _files.locked(STATE):
            before, listing = roster.load(), self._gateway.workers()
            members = dict(before)
            held = [worker for wish in wishes if (worker := self._decide(wish, members, listing))]
            if members != before:
                roster.save(members)
                self._changed = True
        for worker in (worker for worker in held if not worker.held):
            self._gateway.hold(worker)
            self._changed = True
        gone = {member.url for member in before.values()} - {each.url for each in members.values() if not each.out}
        self._gateway.wait(lambda now: not _ready(now) & gone, f"stop using {', '.join(sorted(gone))}")
        self._admit([wish for wish in wishes if wish.state in ("present", "known")], members)
        checks = {wish.name: self._verify(wish, members[wish.name]) for wish in wishes if wish.name in members}
        listing = self._gateway.workers()
        workers = [_described(name, each, listing) | {"checks": checks.get(name, [])} for name, each in members.items()]
        return {"changed": self._changed, "workers": [each for each in workers if each["name"] in checks]}

    def _decide(self, wish: Wish, members: dict[str, Member], listing: Listing) -> Worker | None:
        """Edits `members`. Returns the worker if it stays in to be held, as its model has no other."""
        known, wanted = members.get(wish.name), _wanted(wish, members)
        worker = listing.get(known.url) if known and not known.out else None
        if worker and worker.ready and wish.state in ("drained", "absent"):
            others = others_of(worker, listing, [members[name].url for name in wish.replicas if name in members])
            serving = {member.url for member in members.values() if not member.out}
            staying = [other.url for other in others if other.ready and other.url in serving]
            replicas.require_spare(worker.model, [worker.url], staying, wish.min_replicas)
            alone = all(other.model != worker.model for other in others)
            # The gateway cannot update a worker that is down, and has nothing to hold for it.
            if wish.state == "drained" and alone and (worker.held or replicas.is_live(worker.url)):
                return worker
        if wanted:
            members[wish.name] = wanted
        else:
            members.pop(wish.name, None)
        return None

    def _admit(self, wishes: Sequence[Wish], members: Mapping[str, Member]) -> None:
        states = {each.url: wish.state for wish in wishes if (each := members.get(wish.name)) and not each.out}
        listing = self._gateway.workers()
        unsettled = [url for url in states if url not in _ready(listing) or not listing[url].ordinary]
        live = replicas.live_among(unsettled)
        for url in (url for url in unsettled if url not in live):
            message = f"{url} does not answer on the gateway's host; it is used as soon as it does"
            if states[url] == "present":
                raise Failure(f"{message}. Check the server, sglang_address and the firewall")
            self._report.warn(message)
        # One that is merely known may be about to get the gateway's key, or in another run's hands.
        with suppress(Failure):
            self._gateway.wait(lambda now: _ready(now) >= set(live), "take them in", _COURTESY_SECONDS)
        needed = [url for url in live if states[url] == "present"]
        listing = self._gateway.wait(lambda now: _ready(now) >= set(needed), f"start to use {', '.join(needed)}")
        for url in needed:
            if not listing[url].ordinary:
                self._gateway.refresh(listing[url])
                self._changed = True

    def _verify(self, wish: Wish, member: Member) -> list[dict[str, Any]]:
        if wish.state != "present" or not wish.checks:
            return []
        with _files.locked(STATE):
            listing = self._gateway.workers()
            worker = listing[member.url]
            if has_peers := any(other.ready for other in others_of(worker, listing, ())):
                worker = self._gateway.set_apart(worker)
        key = self._settings.api_key or None
        outcomes = suite.verify(
            Client(member.url, key, validate_certs=False),
            suite.Expectations("auto", "auto", skip=set(suite.CHECK_NAMES) - set(wish.checks)),
            alive=lambda: True,
            report=self._report.say,
            through=(Client(self._settings.url, key, validate_certs=False), worker.model),
        )
        if failures := [f"{each.name}: {each.message}" for each in outcomes if each.status == "failed"]:
            if has_peers:
                with _files.locked(STATE):
                    roster.save({**roster.load(), wish.name: replace(member, out=True)})
            raise Failure(f"{wish.name} fails through the gateway: {'; '.join(failures)}")
        if has_peers:
            self._gateway.refresh(worker)
        return list(map(asdict, outcomes))


def _ready(listing: Listing) -> set[str]:
    return {url for url, worker in listing.items() if worker.ready}


def _described(name: str, member: Member, listing: Listing) -> dict[str, Any]:
    worker = listing.get(member.url)
    status = "out" if member.out else "held" if worker and worker.held else worker.status if worker else "unreachable"
    return {"name": name, "url": member.url, "model": worker and worker.model, "status": status}
