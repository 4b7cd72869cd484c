# SPDX-License-Identifier: GPL-3.0-or-later
"""Carry out gpu_binding: plan, check, write the boot files, then move the idle cards."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import _files
from . import bootfiles, conflicts, guests, installed, live, record
from .host import Host, read_host
from .pci import NVIDIA, VFIO
from .plan import Plan, Request, plan_binding, plan_removal
from .record import Record
from .sysfs import ROOT


def converge(request: Request | None, *, allow_live: bool, check_mode: bool, root: Path = ROOT) -> dict[str, Any]:
    """Bind as requested. Without a request, undo everything."""
    guests.require_readable(root)
    # Two runs at once would build the same initramfs, and unbind on each other's outdated readings.
    with nullcontext() if check_mode else _files.locked(root / "boot"):
        return _converge(root, request, allow_live, check_mode)


def _converge(root: Path, request: Request | None, allow_live: bool, check_mode: bool) -> dict[str, Any]:
    host = read_host(root)
    old, withdrawn = record.load(root / record.BOUND), record.load(root / record.WITHDRAWN)
    plan = plan_binding(host, request, old, withdrawn) if request else plan_removal(host, old, withdrawn)
    conflicts.refuse_conflicts(root, host, plan)
    live.refuse_busy(host, plan)
    if on_nvidia := [host.devices[address] for address, driver in plan.devices.items() if driver == NVIDIA]:
        installed.require_driver(root, host, on_nvidia)
        installed.require_fabric_manager(root, host)
    new = _record(host, plan.pinned, plan.parameters.ours)
    edits = bootfiles.plan_edits(root, host.boot.loader, old, new)

    obstacles = _obstacles(host, plan, allow_live)
    moves = live.moves(host, plan)
    changes_live = not obstacles and bool(moves or live.overrides(host, plan))
    if not check_mode:
        # Until a removal is done, the records must go on saying what there is to remove.
        leaving = _record(host, dict.fromkeys(plan.released, VFIO), plan.parameters.lingering)
        record.save(root / record.WITHDRAWN, leaving)
        both = replace(new, parameters=list(dict.fromkeys([*old.parameters, *new.parameters])))
        rebuilt = _persist(root, host.boot.loader, edits, replace(both if request else old, stale=old.stale))
        if changes_live:
            # Rebuilding takes long enough for someone to have opened a card.
            latest = read_host(root) if rebuilt else host
            obstacles = live.doubts(latest, plan)
            if not obstacles:
                live.apply(root, latest, plan)
        record.save(root / record.BOUND, new)
        if not obstacles:
            record.save(root / record.WITHDRAWN, Record(parameters=leaving.parameters))

    diff = [_file_diff(edit) for edit in edits]
    if moves:
        diff.append(_driver_diff(host, moves, at_reboot=bool(obstacles)))
    reasons = [*plan.reboot_reasons, *obstacles]
    return {
        "changed": bool(edits) or changes_live or old != new,
        "devices": plan.devices,
        "kernel_parameters": new.parameters,
        "reboot_required": bool(reasons),
        "reboot_reasons": reasons,
        "warnings": conflicts.warnings(host, plan),
        "diff": diff,
    }


def _record(host: Host, drivers: dict[str, str], parameters: list[str]) -> Record:
    return Record(drivers, {address: host.devices[address].pci_id for address in drivers}, parameters)


def _obstacles(host: Host, plan: Plan, allow_live: bool) -> list[str]:
    moves = live.moves(host, plan)
    if not allow_live:
        return [f"{address} is on {host.devices[address].driver or 'no driver'}" for address in moves]
    if NVIDIA in moves.values() and not host.driver and not installed.has_module(host.boot.kernel):
        return [f"the NVIDIA module is built for {host.boot.next_kernel}, not for the running kernel"]
    return live.doubts(host, plan)


def _persist(root: Path, loader: str | None, edits: list[bootfiles.Edit], state: Record) -> bool:
    """Write the files and rebuild their boot images. If a run dies in between, the next one finishes."""
    stale = sorted({*state.stale, *(edit.image for edit in edits if edit.image)})
    if not (edits or stale):
        return False
    record.save(root / record.BOUND, replace(state, stale=stale))
    for edit in edits:
        edit.apply()
    for image in stale:
        bootfiles.rebuild(image, loader)
    record.save(root / record.BOUND, replace(state, stale=[]))
    return True


def _file_diff(edit: bootfiles.Edit) -> dict[str, str]:
    return {"before_header": str(edit.path), "after_header": str(edit.path), "before": edit.before, "after": edit.after}


def _driver_diff(host: Host, moves: dict[str, str | None], at_reboot: bool) -> dict[str, str]:
    return {
        "before_header": "drivers",
        "after_header": "drivers after a reboot" if at_reboot else "drivers",
        "before": "".join(f"{address} {host.devices[address].driver or '(none)'}\n" for address in moves),
        "after": "".join(f"{address} {driver or '(default)'}\n" for address, driver in moves.items()),
    }
