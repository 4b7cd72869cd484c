# SPDX-License-Identifier: GPL-3.0-or-later
"""An inventory is written that describes a host as it is."""

from __future__ import annotations

import itertools
from typing import Any

from .._errors import Failure
from .._host import processes
from .._report import Report
from .._service import snapshot
from . import discovery, drift, original


def describe(report: Report) -> dict[str, Any]:
    """The entries hold secrets. `findings`, which is for people, does not."""
    found = discovery.find()
    entries, deployed, findings = {}, {}, []
    declined = {
        **found.declined,
        **{processes.describe(pid): f"it {discovery.whereabouts(pid)}" for pid in found.loose},
    }
    host = snapshot.take()
    declined |= {f"sglang-{name}": damage for name, damage in host.damaged.items()}
    for ours in host.deployed.values():
        report.redact.add(ours.secrets())
        name, edit = ours.store.name, drift.of(ours)
        entries[name] = (edit and edit.entry) or drift.entry_of(ours)
        if not ours.status.up:
            entries[name]["state"] = "stopped"
        deployed[name] = ours
        if edit:
            findings.append(f"{ours.slot.public}: {'kept' if edit.entry else 'could NOT keep'} the edit in {edit}")
    for seen in found.adoptable:
        unit, stem = seen.configuration.unit, seen.entry["name"]
        names = itertools.chain([stem], (f"{stem[:22]}-{number}" for number in itertools.count(2)))
        name = next(name for name in names if name not in entries)
        try:
            deployed[name] = original.deployment_of(seen, name)
        except Failure as failure:
            declined[unit] = str(failure)
            continue
        report.redact.add(deployed[name].secrets())
        entries[name] = {**seen.entry, "name": name}
        findings += [f"{unit}: adopted as {name}", *(f"{unit}: HAZARD: {hazard}" for hazard in seen.hazards)]
        findings += [f"{unit}: {note}" for note in seen.notes]
    gpus = {name: set(each.live.gpus) for name, each in deployed.items() if each.status.up}
    for first, second in itertools.permutations(gpus, 2):
        if gpus[first] & gpus[second]:
            entries[first]["share_gpus"] = True
    findings += [f"{unit}: declined and left alone, because {reason}" for unit, reason in declined.items()]
    return {"entries": list(entries.values()), "findings": report.redact(findings), "declined": sorted(declined)}
