# SPDX-License-Identifier: GPL-3.0-or-later
"""The gateway is installed, changed and removed here."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .. import _files
from .._commands import run
from .._errors import Failure, Refused
from .._host import accounts, sockets
from .._http import Client
from .._report import Report
from .._runtime import build
from .._systemd import control, log
from . import replicas, roster
from .control_plane import ControlPlane, ready
from .settings import CONFIG, MANIFEST, SECRETS_FILE, STATE, UNIT, UNIT_FILE, USER, Settings, Software

_START_SECONDS = 60
_ANSWER_SECONDS = 5
_LOG_LINES = 8


def converge(options: Mapping[str, Any], report: Report, *, check_mode: bool) -> dict[str, Any]:
    old = Settings.load()
    report.redact.add(old.secrets if old else ())
    if options["state"] == "absent":
        present = STATE.exists()
        if present and not check_mode:
            _remove()
        return {"changed": present}

    new = Settings.parse(options, old)
    report.redact.add(new.secrets)
    if new.api_key and not options["api_key"]:
        report.warn("the gateway was given no key, and keeps the one it has; allow_unauthenticated drops it")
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
    changed = restart or enable or new != old
    if restart:
        for port, host in new.ports.items():
            sockets.require_free(host, port, status.pids())
        if not check_mode:
            build.ensure(software, report)
    if changed and software.built():
        _validate(new)
    if changed and not check_mode:
        if restart:
            _prepare()
            _replace(old, new)
        new.save()
        control.systemctl("enable", UNIT)
    return {
        "changed": changed,
        "restarted": restart,
        "url": new.url,
        "diff": {"before": on_disk.get(UNIT_FILE, ""), "after": new.files()[UNIT_FILE]},
    }


def _validate(settings: Settings) -> None:
    command = settings.command(only_parse=True)
    verdict = run(command, check=False, timeout=_START_SECONDS, env=settings.environment(), cwd="/")
    if verdict.returncode:
        complaint = verdict.stderr.strip().rpartition("\n")[2] or f"its parser ended with status {verdict.returncode}"
        raise Refused(f"SMG does not accept its flags: {complaint}")
    control.verify(UNIT, settings.files()[UNIT_FILE])


def _prepare() -> None:
    STATE.mkdir(mode=0o700, parents=True, exist_ok=True)
    accounts.ensure(USER, CONFIG)
    CONFIG.mkdir(exist_ok=True)
    CONFIG.chmod(0o755)
    if not MANIFEST.exists():
        roster.save(roster.load())


def _replace(old: Settings | None, new: Settings) -> None:
    # With a new key, the workers are of use again only once they have it too.
    in_use = _workers_in_use(old) if old and old.api_key == new.api_key else set()
    try:
        _start(new)
        _await_workers(new, in_use)
    except (Failure, OSError) as failure:
        if not old:
            control.systemctl("stop", UNIT, check=False)
            raise
        try:
            _start(old)
        except (Failure, OSError) as second:
            down = "" if control.status(UNIT).state == "active" else "THE GATEWAY IS DOWN. "
            raise Failure(f"{failure}\n{down}Its previous settings could not be restored: {second}") from None
        raise Failure(f"{failure}\nIt runs with its previous settings again.") from None


def _workers_in_use(settings: Settings) -> set[str]:
    try:
        return ready(ControlPlane(settings, _ANSWER_SECONDS).workers()) & roster.serving(roster.load())
    except Failure:
        return set()


def _await_workers(settings: Settings, urls: set[str]) -> None:
    """Fail unless the gateway uses its live workers again, since it is otherwise down for its clients."""
    gateway = ControlPlane(settings, _START_SECONDS)
    with suppress(Failure):
        gateway.wait(lambda now: ready(now) >= urls, "take its workers back")
    if unused := replicas.live_among(sorted(urls - ready(gateway.workers()))):
        raise Failure(f"with its new settings the gateway does not use {', '.join(unused)}: see journalctl -u {UNIT}")


def _start(settings: Settings) -> None:
    for path, text in settings.files().items():
        _files.write(path, text, 0o600 if path == SECRETS_FILE else 0o644)
    control.systemctl("daemon-reload")
    began = time.time()
    # A restart is one job, which systemd finishes even if this run is cut off.
    control.systemctl("restart", UNIT, check=False)
    deadline = time.monotonic() + _START_SECONDS
    client = Client(settings.url, settings.admin_key, validate_certs=False)
    while client.status("/workers") != 200:
        if control.status(UNIT).state != "active" or time.monotonic() > deadline:
            raise Failure("the gateway did not start:\n" + "\n".join(log.read(UNIT, began)[-_LOG_LINES:]))
        time.sleep(0.1)


def _remove() -> None:
    control.systemctl("disable", "--now", UNIT, check=False)
    _files.remove(UNIT_FILE)
    _files.remove(CONFIG)
    control.systemctl("daemon-reload")
    accounts.remove_if_ours(USER)
    _files.remove(STATE)
