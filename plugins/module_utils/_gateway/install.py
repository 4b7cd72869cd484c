# SPDX-License-Identifier: GPL-3.0-or-later
"""Installing, changing and removing the gateway."""

from __future__ import annotations

import secrets
import time
from collections.abc import Mapping
from typing import Any

from .. import _files
from .._commands import run
from .._engine.client import Client
from .._errors import Failure, Refused
from .._host import accounts, sockets
from .._jobs.report import Report
from .._runtime import build
from .._systemd import control, journal
from . import roster
from .settings import CONFIG, MANIFEST, SECRETS_FILE, STATE, UNIT, UNIT_FILE, USER, Settings, Software

_START_SECONDS = 60
_LOG_LINES = 8


def converge(options: Mapping[str, Any], report: Report, *, check_mode: bool) -> dict[str, Any]:
    old = Settings.load()
    report.redact.add(old.secrets if old else ())
    if options["state"] == "absent":
        present = STATE.exists()
        if present and not check_mode:
            _remove()
        return {"changed": present}

    new = Settings.parse(options, old.admin_key if old else secrets.token_urlsafe(32))
    report.redact.add(new.secrets)
    status = control.status(UNIT)
    if status.loaded and not STATE.exists():
        raise Refused(f"{UNIT} exists and is not ours")
    software = Software(
        new.version,
        index_url=options["index_url"] or "",
        wheelhouse=options["wheelhouse"] or "",
        system_packages=["python3-venv"],
    )
    on_disk = {path: path.read_text(encoding="utf-8") for path in new.files() if path.exists()}
    # The record is written after a good start, so it tells what runs even if a run was cut short.
    restart = not (old and old.files() == new.files() == on_disk and status.state == "active" and software.built())
    enable = control.systemctl("is-enabled", UNIT, check=False).strip() != "enabled"
    if restart:
        _require_free_ports(new, status)
        if not check_mode:
            build.ensure(software, report)
        if software.built():
            _validate(new)
    if not check_mode and (restart or enable or new != old):
        if restart:
            _replace(old, new)
        new.save()
        control.systemctl("enable", UNIT)
    return {
        "changed": restart or enable or new != old,
        "restarted": restart,
        "url": new.url,
        "diff": {"before": on_disk.get(UNIT_FILE, ""), "after": new.files()[UNIT_FILE]},
    }


def _require_free_ports(settings: Settings, status: control.Status) -> None:
    for port, host in settings.ports.items():
        sockets.free_port(host)
        taken = [each for each in sockets.on_port(port) if each.listening and sockets.overlap(each.address, host)]
        if foreign := [each for each in taken if each not in sockets.held_by(status.pids(), taken)]:
            raise Refused(f"port {port} is already in use by {foreign[0].holder()}")


def _validate(settings: Settings) -> None:
    verdict = run(settings.command(only_parse=True), check=False, env=settings.environment(), cwd="/")
    if verdict.returncode:
        raise Refused(f"SMG does not accept its flags: {verdict.stderr.strip().splitlines()[-1]}")
    control.verify(UNIT, settings.files()[UNIT_FILE])


def _replace(old: Settings | None, new: Settings) -> None:
    STATE.mkdir(mode=0o700, parents=True, exist_ok=True)
    accounts.ensure(USER, CONFIG)
    CONFIG.mkdir(exist_ok=True)
    CONFIG.chmod(0o755)
    if not MANIFEST.exists():
        roster.save(roster.load())
    try:
        _start(new)
    except Failure as failure:
        if not old:
            control.systemctl("stop", UNIT)
            raise
        try:
            _start(old)
        except Failure as second:
            raise Failure(f"{failure}\nTHE GATEWAY IS DOWN. With its previous settings: {second}") from None
        raise Failure(f"{failure}\nIt runs with its previous settings again.") from None


def _start(settings: Settings) -> None:
    for path, text in settings.files().items():
        _files.write(path, text, 0o600 if path == SECRETS_FILE else 0o644)
    control.systemctl("daemon-reload")
    control.systemctl("stop", UNIT)
    began, deadline = time.time(), time.monotonic() + _START_SECONDS
    control.systemctl("start", UNIT, check=False)
    client = Client(settings.url, settings.admin_key, validate_certs=False)
    while client.status("/workers") != 200:
        if control.status(UNIT).state != "active" or time.monotonic() > deadline:
            raise Failure("the gateway did not start:\n" + "\n".join(journal.read(UNIT, began)[-_LOG_LINES:]))
        time.sleep(0.1)


def _remove() -> None:
    control.systemctl("disable", "--now", UNIT, check=False)
    for path in (UNIT_FILE, CONFIG):
        _files.remove(path)
    control.systemctl("daemon-reload")
    accounts.remove_if_ours(USER)
    _files.remove(STATE)
