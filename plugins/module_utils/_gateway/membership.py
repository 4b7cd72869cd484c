# SPDX-License-Identifier: GPL-3.0-or-later
"""Workers are taken out of the gateway and brought into it here."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from .. import _files
from .._checks import suite
from .._errors import Failure, Refused
from .._http import Client
from .._report import Report
from . import keys, replicas, restart, roster
from .control_plane import ControlPlane, Listing, Worker, ready
from .roster import Member
from .settings import STATE, Settings

_COURTESY_SECONDS = 10


@dataclass(frozen=True)
class DesiredWorker:
    name: str
    url: str | None
    state: str
    min_replicas: int
    replicas: list[str]
    checks: list[str]
    hold: bool = True


def converge(options: Mapping[str, Any], report: Report, *, check_mode: bool) -> dict[str, Any]:
    desired = [DesiredWorker(**{**each, "url": each["url"] and Client(each["url"]).url}) for each in options["workers"]]
    settings = Settings.load()
    if not settings:
        if check_mode:
            return {"changed": bool(desired), "workers": []}
        raise Refused("no gateway is installed here: run the role sglang_gateway, or the rollout without --limit")
    report.redact.add(settings.secrets)
    members = roster.load()
    for entry in desired:
        if entry.state == "absent" or entry.url or entry.name in members:
            continue
        message = f"the gateway has no worker {entry.name}, only: {', '.join(sorted(members)) or 'none'}"
        # The caller is about to stop a server that it believes drained.
        if entry.state == "drained":
            raise Refused(message)
        report.warn(message)
    if check_mode:
        return {"changed": any(_wanted(entry, members) != members.get(entry.name) for entry in desired), "workers": []}
    return _Change(settings, options["timeout"], report).apply(desired, complete=options.get("complete", False))


def _wanted(entry: DesiredWorker, members: Mapping[str, Member]) -> Member | None:
    known = members.get(entry.name)
    if entry.state == "absent":
        return None
    if entry.state == "drained":
        return known and replace(known, out=True, parked=False)
    if known and entry.state == "known":
        return known
    return Member(entry.url) if entry.url else known and Member(known.url)


def _others_of(worker: Worker, listing: Listing, also: Collection[str]) -> list[Worker]:
    """List the model's other workers. Those in `also` count even if they already serve it under a new name."""
    return [each for each in listing.values() if each != worker and (each.model == worker.model or each.url in also)]


def _decide(entry: DesiredWorker, members: dict[str, Member], listing: Listing) -> Worker | None:
    """Apply the entry to `members`, or return its worker if that must be held because its model has no other."""
    known, wanted = members.get(entry.name), _wanted(entry, members)
    worker = listing.get(known.url) if known and not known.out else None
    if worker and worker.ready and entry.state in ("drained", "absent"):
        # The gateway goes on listing a worker for some seconds after it has left.
        serving = roster.serving(members)
        also = [members[name].url for name in entry.replicas if name in members]
        others = [other for other in _others_of(worker, listing, also) if other.url in serving]
        staying = [other.url for other in others if other.ready]
        # While the key is being replaced, the last replica with the old one is held, like a model's only one.
        is_last = not others and any(members[name].parked for name in entry.replicas if name in members)
        if not (is_last and entry.min_replicas == 1):
            replicas.require_spare(worker.model, [worker.url], staying, entry.min_replicas)
        alone = all(other.model != worker.model for other in others)
        # The gateway cannot update a worker that is down, and has nothing to hold for it.
        if entry.state == "drained" and entry.hold and alone and (worker.held or replicas.is_live(worker.url)):
            return worker
    if not wanted:
        members.pop(entry.name, None)
        return None
    if entry.state == "present":
        # An earlier name of this address would keep it out, or keep it in.
        for name, member in list(members.items()):
            if member.url == wanted.url and name != entry.name:
                del members[name]
    members[entry.name] = wanted
    return None


def _require_reachable(before: Mapping[str, Member], members: Mapping[str, Member]) -> None:
    for name, member in members.items():
        old = before.get(name)
        if old and old.url != member.url and not replicas.is_live(member.url) and replicas.is_live(old.url):
            raise Refused(f"{name} answers at {old.url}, but not at {member.url}: check sglang_address")


class _Change:
    def __init__(self, settings: Settings, timeout: float, report: Report) -> None:
        self._settings, self._gateway, self._report = settings, ControlPlane(settings, timeout), report
        self._timeout = timeout
        self._changed = False

    def apply(self, desired: Sequence[DesiredWorker], *, complete: bool) -> dict[str, Any]:
        # The hosts of a batch leave at the same time, and each must see that the others have.
        with _files.locked(STATE):
            before, listing = roster.load(), self._gateway.workers()
            members = dict(before)
            to_hold = [worker for entry in desired if (worker := _decide(entry, members, listing))]
            _require_reachable(before, members)
            if complete:
                self._require_no_stranger(members.keys() - {entry.name for entry in desired}, members)
            joining = [entry for entry in desired if entry.state in ("present", "known")]
            self._park(joining, before, members, listing)
            if members != before:
                roster.save(members)
                self._changed = True
            owed = {name: member.failed_checks for name, member in before.items()}
            if desired and all(entry.state != "drained" for entry in desired):
                owed |= {name: member.failed_checks for name, member in members.items() if member.parked}
                members = self._switch_keys(members)
        for worker in to_hold:
            if not worker.held:
                self._gateway.hold(worker)
                self._changed = True
        gone = {member.url for member in before.values()} - roster.serving(members)
        self._gateway.wait(lambda now: not ready(now) & gone, f"stop using {', '.join(sorted(gone))}")
        self._admit(joining, members)
        unparked = [
            name for name, member in before.items() if member.parked and name in members and not members[name].out
        ]
        for name in sorted(set(unparked) - {entry.name for entry in joining}):
            self._verify(name, members[name], owed[name])
        checks = {
            entry.name: self._verify(entry.name, members[entry.name], entry.checks or owed.get(entry.name, []))
            for entry in desired
            if entry.state == "present" and entry.name in members and not members[entry.name].parked
        }
        if any(entry.state != "drained" for entry in desired):
            self._set_patience()
        listing = self._gateway.workers()
        named = dict.fromkeys(entry.name for entry in desired if entry.name in members)
        workers = [_described(name, members[name], listing) | {"checks": checks.get(name, [])} for name in named]
        return {"changed": self._changed, "workers": workers}

    def _require_no_stranger(self, names: Collection[str], members: Mapping[str, Member]) -> None:
        if self._settings.keys_to_come:
            behind = [name for name in sorted(names) if keys.refuses(members[name].url, self._settings.keys[-1])]
            if behind:
                raise Refused(
                    f"a new key must reach all that is behind the gateway, but {', '.join(behind)} is not in this "
                    "fleet. Include it with sglang_group, or remove it with the module sglang_gateway_worker"
                )

    def _park(
        self,
        joining: Sequence[DesiredWorker],
        before: Mapping[str, Member],
        members: dict[str, Member],
        listing: Listing,
    ) -> None:
        """Keep out the newcomers that do not take the gateway's key, unless nothing else serves their model."""
        served = {worker.model for worker in listing.values() if worker.ready}
        lone: dict[str, str] = {}
        for entry in joining:
            member = members.get(entry.name)
            if (
                not member
                or member.out
                or member.url in ready(listing)
                or not keys.refuses(member.url, self._settings.api_key)
            ):
                continue
            model, key = keys.model_and_key(member.url, self._settings.keys_to_come) or ("", "")
            if model and model not in served:
                lone[member.url] = key
                served.add(model)
            else:
                owed = entry.checks or (before[entry.name].failed_checks if entry.name in before else [])
                members[entry.name] = Member(member.url, out=True, failed_checks=owed, parked=True)
        self._add_with_own_keys(lone, before)

    def _add_with_own_keys(self, lone: Mapping[str, str], before: Mapping[str, Member]) -> None:
        # After a restart the gateway keeps trying its own key on what the manifest lists, and takes no other for it.
        is_stuck = bool(lone.keys() & roster.serving(before))
        if is_stuck:
            without = {name: replace(each, out=each.out or each.url in lone) for name, each in before.items()}
            restart.replace(self._settings, self._settings, without)
        for url, key in lone.items():
            self._gateway.add(url, key)
            self._changed = True
        if is_stuck:
            roster.save(before)

    def _switch_keys(self, members: dict[str, Member]) -> dict[str, Member]:
        if not (switched := keys.switched(self._settings, members)):
            return members
        settings, members = switched
        restart.replace(self._settings, settings, members)
        settings.save()
        self._settings, self._gateway, self._changed = settings, ControlPlane(settings, self._timeout), True
        return members

    def _set_patience(self) -> None:
        """A model's only worker is given minutes to answer its health checks, and one with peers half a minute."""
        with _files.locked(STATE):
            members, listing = roster.load(), self._gateway.workers()
            if any(member.out for member in members.values()):
                return
            listing = {url: worker for url, worker in listing.items() if url in roster.serving(members)}
            for worker in listing.values():
                wanted = self._settings.patience(has_peers=bool(_others_of(worker, listing, ())))
                if worker.ready and worker.ordinary and worker.patience != wanted and replicas.is_live(worker.url):
                    self._gateway.refresh(worker, wanted)
                    self._changed = True

    def _admit(self, desired: Sequence[DesiredWorker], members: Mapping[str, Member]) -> None:
        states = {each.url: entry.state for entry in desired if (each := members.get(entry.name)) and not each.out}
        listing = self._gateway.workers()
        unsettled = [url for url in states if url not in ready(listing) or not listing[url].ordinary]
        live = replicas.live_among(unsettled)
        for url in unsettled:
            if url in live:
                continue
            message = f"{url} does not answer on the gateway's host; it is used as soon as it does"
            if states[url] == "present":
                raise Failure(f"{message}. Check the server, sglang_address and the firewall")
            self._report.warn(message)
        # A worker that is merely known may be about to get the gateway's key, or be in another run's hands.
        with suppress(Failure):
            self._gateway.wait(lambda now: ready(now) >= set(live), "take them in", _COURTESY_SECONDS)
        needed = [url for url in live if states[url] == "present"]
        listing = self._gateway.wait(lambda now: ready(now) >= set(needed), f"start to use {', '.join(needed)}")
        for url in needed:
            if not listing[url].ordinary:
                self._gateway.refresh(listing[url])
                self._changed = True

    def _verify(self, name: str, member: Member, checks: list[str]) -> list[dict[str, Any]]:
        if not checks:
            return []
        with _files.locked(STATE):
            listing = self._gateway.workers()
            worker = listing[member.url]
            if has_peers := any(other.ready for other in _others_of(worker, listing, ())):
                worker = self._gateway.set_apart(worker)
        key = keys.of_worker(member.url, self._settings) or None
        outcomes = suite.verify(
            Client(member.url, key, validate_certs=False),
            suite.Expectations("auto", "auto", skip=set(suite.CHECK_NAMES) - set(checks)),
            alive=lambda: True,
            report=self._report.say,
            through=(Client(self._settings.url, key, validate_certs=False), worker.model),
        )
        if failures := suite.failures_in(outcomes):
            if has_peers:
                with _files.locked(STATE):
                    roster.save({**roster.load(), name: replace(member, out=True, failed_checks=checks)})
            raise Failure(f"{name} fails through the gateway: {'; '.join(failures)}")
        if has_peers:
            self._gateway.refresh(worker, self._settings.patience(has_peers=True))
        return list(map(asdict, outcomes))


def _described(name: str, member: Member, listing: Listing) -> dict[str, Any]:
    worker = listing.get(member.url)
    if member.out:
        status = "parked" if member.parked else "out"
    elif worker:
        status = "held" if worker.held else worker.status
    else:
        status = "unreachable"
    return {"name": name, "url": member.url, "model": worker and worker.model, "status": status}
