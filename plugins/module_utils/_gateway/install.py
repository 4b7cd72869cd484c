# SPDX-License-Identifier: GPL-3.0-or-later
"""The gateway is installed, changed and removed here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .. import _files
from .._commands import run
from .._errors import Refused
from .._host import accounts, sockets
from .._report import Report
from .._runtime import build
from .._systemd import control
from . import keys, roster
from . import restart as restarts
from .settings import CONFIG, MANIFEST, STATE, UNIT, UNIT_FILE, USER, Settings, Software


def converge(options: Mapping[str, Any], report: Report, *, check_mode: bool) -> dict[str, Any]:
    old = Settings.load()
    report.redact.add(old.secrets if old else ())
    if options["state"] == "absent":
        present = STATE.exists()
        if present and not check_mode:
            _remove()
        return {"changed": present}

    wanted = Settings.parse(options, old)
    report.redact.add(wanted.secrets)
    new = keys.in_transition(old, wanted)
    new, members = keys.switched(new, roster.load()) or (new, None)
    if wanted.api_key and not options["api_key"]:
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
            restarts.replace(old, new, members)
        elif members is not None:
            roster.save(members)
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
    verdict = run(command, check=False, timeout=restarts.START_SECONDS, env=settings.environment(), cwd="/")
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


def _remove() -> None:
    control.systemctl("disable", "--now", UNIT, check=False)
    _files.remove(UNIT_FILE)
    _files.remove(CONFIG)
    control.systemctl("daemon-reload")
    accounts.remove_if_ours(USER)
    _files.remove(STATE)
