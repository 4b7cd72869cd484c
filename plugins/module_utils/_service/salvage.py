# SPDX-License-Identifier: GPL-3.0-or-later
"""A service whose state is lost or damaged is found again by its unit, which names its slot and revision."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from .. import _paths
from .._errors import Damaged
from .slots import Slot
from .store import Store


def live_slot(name: str) -> Slot | None:
    """Find the unit that names the service's variables. Among copies of it, the one that boots counts."""
    marker = re.compile(rf"^EnvironmentFile=({re.escape(str(_paths.SERVICES / name))}/[ab]\.env)$", re.MULTILINE)
    slots = []
    for path in sorted(_paths.UNITS.glob("*.service")):
        is_a_slots = re.fullmatch(r"sglang-.+\.[ab](@.*)?\.service", path.name)
        if path.is_file() and not is_a_slots and (found := marker.search(os.fsdecode(path.read_bytes()))):
            slots.append(Slot(name, Path(found[1]).resolve().stem, path.name))
    return max(slots, key=lambda slot: (bool(slot.boot_links()), slot.public == slot.usual_name), default=None)


def rebuilt_store(name: str) -> Store | None:
    """Return None if the service has no unit. What was rejected before is forgotten."""
    if not (slot := live_slot(name)):
        return None
    described = re.search(rb"^Description=.* revision (\d+)", slot.file.read_bytes(), re.MULTILINE)
    if not described:
        raise Damaged(f"{Store(name).file} is lost, and {slot.file} does not name its revision")
    live, numbers = Store(name).revision(int(described[1])), Store(name).stored_numbers()
    was_adopted = "adopts" in live.entry or slot.public != slot.usual_name
    store = Store(name, slot.letter, [number for number in numbers if number <= live.number], max(numbers))
    keys = {flag: words for flag, words in slot.keys().items() if flag in live.key_names}
    return replace(store, keys=keys, unit_digest=slot.digest_of(live), adopted=slot.public if was_adopted else None)
