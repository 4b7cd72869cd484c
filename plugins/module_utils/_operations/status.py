# SPDX-License-Identifier: GPL-3.0-or-later
"""The state of a host's services is found with requests that cost a server nothing."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

from .._adoption import discovery, drift, observation, original
from .._checks.outcome import overall
from .._errors import Failure
from .._host import processes
from .._http import Client
from .._plan.change import Change
from .._plan.decide import compare
from .._report import Report
from .._service import snapshot
from .._service.request import Action
from .._service.service import Service
from .._service.snapshot import Deployment, Snapshot
from .._sglang import command as sglang
from .._sglang import launch_line, server
from .._sglang.flags import Flags, first_reading, is_secret, value_of
from .._systemd import control

_PATIENCE = 1.5
# The checks were not made on what serves now, or nothing does.
_OUTDATED = "outdated"


@dataclass(frozen=True)
class Row:
    name: str | None = None
    unit: str | None = None
    managed: bool = False
    state: str | None = None
    pid: int | None = None
    ready: bool | None = None
    load: dict[str, int] | None = None
    version: str | None = None
    model: str | None = None
    served_model_name: str | None = None
    host: str | None = None
    port: int | None = None
    url: str | None = None
    gpus: list[str] | None = None
    reasoning_parser: str | None = None
    tool_call_parser: str | None = None
    speculation: str | None = None
    revision: int | None = None
    verified_at: float | None = None
    verification: str | None = None
    matches_unit: bool | None = None
    matches_inventory: bool | None = None
    notes: list[str] = field(default_factory=list)


# A row travels with the server's keys until the server has been asked.
Described = tuple[Row, Flags]


def rows(wanted: Sequence[Service], report: Report) -> list[Row]:
    report.redact.add(secret for service in wanted for secret in service.secrets)
    named, adopting = {each.name: each for each in wanted}, {each.adopts: each for each in wanted}
    host = snapshot.take()
    described = [_deployed(old, named.get(name), report) for name, old in host.deployed.items()]
    described += [
        (Row(name, managed=True, state="unknown", notes=[damage]), {}) for name, damage in host.damaged.items()
    ]
    others = discovery.find()
    described += [_hand_written(each, adopting.get(each.configuration.unit), report) for each in others.adoptable]
    for unit, reason in others.declined.items():
        pids = launch_line.servers_among(control.status(unit).pids())
        described += [_declined(unit, pid, reason, report) for pid in pids or [0]]
    described += [_of_process(pid, report) for pid in others.loose]
    with ThreadPoolExecutor(16) as pool:
        table = list(pool.map(_probe, described))
    missing = [each for each in wanted if each.runs and each.name not in {row.name for row in table}]
    return table + [Row(each.name, state="not deployed", model=each.model, matches_inventory=False) for each in missing]


def _deployed(old: Deployment, wanted: Service | None, report: Report) -> Described:
    report.redact.add(old.secrets())
    live, edit, verdict = old.live, drift.of(old), overall(old.live.checks)
    differences = _differences(wanted, old) if wanted else []
    remarks = [f"edited by hand in {edit}"] if edit else []
    if old.status.up and not (old.enabled or old.held_back or old.unrecorded):
        remarks.append("it is disabled, and will not start at boot")
    row = replace(
        _in_unit(_of_flags(live.flags), old.slot.public, old.status),
        name=old.store.name,
        managed=True,
        model=live.model,
        version=live.version,
        gpus=live.gpus,
        revision=live.number,
        verified_at=live.verified_at,
        verification=verdict if verdict in (None, "failed") or old.is_as_verified else _OUTDATED,
        matches_unit=(old.runs_its_revision and not edit and old.altered_keys is None)
        if old.status.state == "active"
        else None,
        matches_inventory=not differences if wanted else None,
        notes=[*differences, *remarks],
    )
    return row, old.keys


def _hand_written(seen: observation.Observation, wanted: Service | None, report: Report) -> Described:
    try:
        old = original.deployment_of(seen, wanted.name if wanted else seen.entry["name"])
    except Failure as failure:
        return _declined(seen.configuration.unit, seen.pid, str(failure), report)
    row, keys = _deployed(old, wanted, report)
    row = replace(row, matches_unit=seen.matches_unit, notes=[*row.notes, *seen.hazards])
    return row if wanted else replace(row, managed=False, revision=None), keys


def _declined(unit: str, pid: int, reason: str, report: Report) -> Described:
    row, keys = _of_process(pid, report)
    return replace(_in_unit(row, unit, control.status(unit)), notes=[f"cannot be adopted: {reason}"]), keys


def _of_process(pid: int, report: Report) -> Described:
    with suppress(Failure):
        if (line := launch_line.parse(processes.command_line(pid))) and (flags := first_reading(line.args())):
            report.redact.add(words[0] for name, words in flags.items() if is_secret(name))
            version, _folders = launch_line.installed(line.program, processes.environment(pid))
            row = replace(_of_flags(flags), name=f"PID {pid}", state="running", pid=pid, version=version)
            return replace(row, notes=[discovery.whereabouts(pid)]), flags
    return Row(), {}


def _in_unit(row: Row, unit: str, status: control.Status) -> Row:
    state = {"active": "running", "inactive": "stopped"}.get(status.state, status.state)
    state = "frozen" if any(map(processes.is_suspended, status.pids())) else state
    return replace(row, name=observation.name_for(unit), unit=unit, state=state, pid=status.main_pid or None)


def _of_flags(flags: Flags) -> Row:
    (host, port), model = sglang.address(flags), value_of(flags, sglang.MODEL)
    reasoning_parser, tool_call_parser = sglang.parsers(flags).values()
    return Row(
        model=model,
        served_model_name=model and sglang.served_name(flags, model),
        host=host,
        port=port,
        url=sglang.url(flags, host, port),
        reasoning_parser=reasoning_parser,
        tool_call_parser=tool_call_parser,
        speculation=sglang.speculation(flags),
    )


def _differences(wanted: Service, old: Deployment) -> list[str]:
    wanted = replace(wanted, adopts=wanted.adopts or old.store.adopted)
    try:
        change = compare(Change(wanted, old.store, old), Snapshot({wanted.name: old.store}, {wanted.name: old}))
    except Failure as failure:
        return [str(failure)]
    return [] if change.action is Action.NONE else list(change.reasons) or [f"it should be {wanted.state}"]


def _probe(described: Described) -> Row:
    """Neither request reaches the GPU. One that did could mark a busy server as failed."""
    row, keys = replace(described[0], ready=False), described[1]
    if row.state == "running" and row.url:
        with suppress(Failure, LookupError, TypeError):
            client = Client(row.url, value_of(keys, sglang.API_KEY), timeout=_PATIENCE, validate_certs=False)
            if server.is_ready(client, _PATIENCE, may_generate=False):
                row = replace(row, ready=True)
                row = replace(row, load=server.load(client))
                row = replace(row, state="frozen", ready=False) if server.is_stuck(client) else row
    is_refuted = row.verification in ("passed", "inconclusive") and not row.ready
    return replace(row, verification=_OUTDATED) if is_refuted else row
