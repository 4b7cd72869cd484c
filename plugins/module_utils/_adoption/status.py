# SPDX-License-Identifier: GPL-3.0-or-later
"""The state of a host's services, from requests that cost a server nothing."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from .._engine import endpoint
from .._engine.client import Client
from .._engine.flags import Flags, api_key
from .._errors import Failure
from .._host import processes
from .._jobs.report import Report
from .._rollout import compare
from .._rollout.deployment import Deployment
from .._rollout.service import Service
from .._secrets import is_secret_flag
from .._systemd import control
from .._values import SERVICE_HOST, SERVICE_PORT
from . import census, discovery, drift, installed, launch_line, observation, original

Row = dict[str, Any]
_PATIENCE = 1.5
_BLANK: Row = {
    **dict.fromkeys(("name", "unit", "state", "pid", "ready", "load", "version", "model", "served_model_name", "host")),
    **dict.fromkeys(("port", "url", "gpus", "reasoning_parser", "tool_call_parser", "speculation", "revision")),
    **dict.fromkeys(("verified_at", "verification", "matches_unit", "matches_inventory")),
    "managed": False,
    "notes": [],
}


def rows(wanted: Sequence[Service], report: Report) -> list[Row]:
    found = census.take()
    inventory = {service.name: service for service in wanted}
    report.redact.add(secret for service in wanted for secret in service.secrets)
    described = [_ours(each, inventory.get(each.store.name), report) for each in found.ours]
    adopting = {service.adopts: service for service in wanted if service.adopts}
    described += [_hand_written(each, adopting.get(each.configuration.unit), report) for each in found.adoptable]
    for unit, reason in found.declined.items():
        status = control.status(unit)
        for pid in discovery.servers_among(status.pids()) or [0]:
            row, key = _of_process(pid, report)
            described.append(({**row, **_named(unit, status), "notes": [f"cannot be adopted: {reason}"]}, key))
    described += [_of_process(pid, report) for pid in found.loose]
    with ThreadPoolExecutor(16) as pool:
        table = list(pool.map(lambda pair: {**_BLANK, **pair[0], **_probe(*pair)}, described))
    known = {row["name"] for row in table}
    missing = [service for service in wanted if service.runs and service.name not in known]
    return table + [
        {**_BLANK, "name": each.name, "state": "not deployed", "model": each.model, "matches_inventory": False}
        for each in missing
    ]


def _ours(deployed: Deployment, wanted: Service | None, report: Report) -> tuple[Row, str | None]:
    live = deployed.live
    report.redact.add(deployed.secrets())
    edit = drift.of(deployed)
    outcomes = {check["status"] for check in live.checks}
    differences = _differences(wanted, deployed)
    running = deployed.status.state == "active"
    row = {
        **_of_flags(live.flags),
        **_named(deployed.slot.alias, deployed.status),
        "name": deployed.store.name,
        "managed": True,
        "model": live.settings["--model-path"],
        "version": live.version,
        "gpus": live.gpus,
        "revision": live.number,
        "verified_at": live.verified_at,
        "verification": next((status for status in ("failed", "inconclusive", "passed") if status in outcomes), None),
        "matches_unit": (deployed.runs_its_revision() and not edit) if running else None,
        "matches_inventory": None if differences is None else not differences,
        "notes": [*(differences or ()), *([f"edited by hand in {edit}"] if edit else ())],
    }
    return row, api_key(deployed.keys)


def _hand_written(seen: observation.Observation, wanted: Service | None, report: Report) -> tuple[Row, str | None]:
    unit = seen.configuration.unit
    try:
        deployed = original.deployment_of(seen, wanted.name if wanted else seen.entry["name"])
    except Failure as failure:
        row, key = _of_process(seen.pid, report)
        return {**row, **_named(unit, control.status(unit)), "notes": [f"cannot be adopted: {failure}"]}, key
    row, key = _ours(deployed, wanted, report)
    own = {"managed": bool(wanted), "revision": row["revision"] if wanted else None, "matches_unit": seen.matches_unit}
    return {**row, **own, "notes": [*row["notes"], *seen.hazards]}, key


def _of_process(pid: int, report: Report) -> tuple[Row, str | None]:
    line = launch_line.parse(processes.command_line(pid))
    flags: Flags = {}
    with suppress(Failure):
        flags = {name: [str(value)] for name, value in line.args().items()} if line else {}
    if not line or not flags:
        return {}, None
    report.redact.add(words[0] for name, words in flags.items() if is_secret_flag(name))
    version = installed.version(installed.package(line.program, processes.environment(pid)))
    row = {**_of_flags(flags), "name": f"PID {pid}", "state": "running", "pid": pid, "version": version}
    return {**row, "notes": ["runs outside any unit"]}, api_key(flags)


def _named(unit: str, status: control.Status) -> Row:
    state = {"active": "running", "inactive": "stopped"}.get(status.state, status.state)
    return {"name": observation.name_for(unit), "unit": unit, "state": state, "pid": status.main_pid or None}


def _of_flags(flags: Mapping[str, list[str]]) -> Row:
    given = {name: words[0] for name, words in flags.items() if words}
    host, port = given.get("host", SERVICE_HOST), int(given.get("port", SERVICE_PORT))
    return {
        "model": given.get("model-path"),
        "served_model_name": given.get("served-model-name", given.get("model-path")),
        "host": host,
        "port": port,
        "url": endpoint.url(host, port, "https" if "ssl-certfile" in given else "http"),
        "reasoning_parser": given.get("reasoning-parser"),
        "tool_call_parser": given.get("tool-call-parser"),
        "speculation": given.get("speculative-algorithm"),
    }


def _differences(wanted: Service | None, deployed: Deployment) -> list[str] | None:
    if not wanted:
        return None
    try:
        change = compare.compare(wanted, deployed.store, deployed)
    except Failure as failure:
        return [str(failure)]
    return change.reasons or ([] if change.action == "none" else [f"it should be {wanted.state}"])


def _probe(row: Row, key: str | None) -> Row:
    """Neither request reaches the GPU. /health would, and can mark a busy server as failed."""
    if row.get("state") != "running" or "url" not in row:
        return {"ready": False}
    found: Row = {"ready": False}
    with suppress(Failure, LookupError, TypeError):
        client = Client(row["url"], key, timeout=_PATIENCE, validate_certs=False)
        answer = client.status("/ready", timeout=_PATIENCE)
        # Before 0.5.23 there is no /ready.
        found["ready"] = (client.status("/v1/models", timeout=_PATIENCE) if answer == 404 else answer) == 200
        if found["ready"]:
            ranks = client.get("/v1/loads?include=core")["loads"]
            found["load"] = {kind: sum(rank[f"num_{kind}_reqs"] for rank in ranks) for kind in ("running", "waiting")}
    return found
