# SPDX-License-Identifier: GPL-3.0-or-later
"""A running server moves between its service's name and its slot's, which systemd allows through an alias.

A reload restores each unit's state by its name. Two units must therefore never be given one name at the same reload,
or the dead one's state could win, and systemd would kill the server as a leftover.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from .. import _files, _paths
from .._service.revision import Revision
from .._service.slots import Slot
from .._systemd import control


def step_aside(slot: Slot, live: Revision) -> None:
    """From the next reload on, the live unit has its slot's name, and the service's name is an alias of it."""
    _files.write(slot.path, os.fsdecode(slot.file.read_bytes()) if slot.file.exists() else slot.text(live), 0o644)
    _files.remove(_paths.CLAIMS / slot.unit)
    _files.link(_paths.CLAIMS / slot.public, str(slot.path))


def claim(slot: Slot) -> None:
    """Give the service's names to a unit that does not run yet, without the drop-ins of the unit that had them."""
    for drop_in in (_paths.UNITS / f"{slot.public}.d").glob("*.conf"):
        _files.link(_paths.CLAIMS / drop_in.parent.name / drop_in.name, os.devnull)
    for name in (slot.public, *slot.second_names):
        _files.link(_paths.CLAIMS / name, str(slot.path))


def is_aside(slot: Slot) -> bool:
    return slot.path.exists() and not (_paths.CLAIMS / slot.unit).is_symlink()


def drop_claims(slot: Slot) -> None:
    masks = _paths.CLAIMS / f"{slot.public}.d"
    for link in (*(_paths.CLAIMS / name for name in (slot.public, *slot.second_names)), *masks.glob("*.conf")):
        if link.is_symlink():
            _files.remove(link)
    _files.remove_if_empty(masks)
    _files.remove(_spare(slot))


def publish(slot: Slot) -> None:
    """Make the slot's file the service's. This one rename, which needs no free space, decides what boots."""
    if slot.path.exists():
        _files.move(slot.path, slot.public_path)


def settle(slots: Sequence[Slot], claimants: Sequence[Slot] = ()) -> None:
    """Give these units their services' names, and reload. Only /run is written, since the disk may be failing."""
    for slot in slots:
        own, public = control.status(slot.unit), control.status(slot.public)
        if own.up and (own.id, public.id) == (slot.unit, slot.public):
            _evict_namesake(slot)
        if own.up:
            _files.link(_paths.CLAIMS / slot.unit, str(slot.public_path))
    for slot in (*slots, *claimants):
        drop_claims(slot)
    control.systemctl("daemon-reload")


def clear(slot: Slot) -> None:
    """Remove what is left of a settled unit's other name."""
    if not slot.can_overlap:
        return
    _files.remove(slot.path)
    _files.remove(_paths.CLAIMS / slot.unit)
    for drop_in in (_paths.UNITS / f"{slot.unit}.d").glob("*.conf"):
        if not (moved := _paths.UNITS / f"{slot.public}.d" / drop_in.name).exists():
            _files.move(drop_in, moved)
    _files.remove_if_empty(_paths.UNITS / f"{slot.unit}.d")
    for link in slot.boot_links():
        if link.name == slot.unit:
            _files.link(link.with_name(slot.public), str(slot.public_path))
            _files.remove(link)


def flatten(slot: Slot) -> None:
    """Turn the link and the unit of release 0.1.0 into one plain unit, under the running server."""
    if slot.public_path.is_symlink() or not slot.public_path.exists():
        _files.write(slot.public_path, os.fsdecode(slot.path.read_bytes()), 0o644)
    set_second_names(slot, present=True)
    settle([slot])
    clear(slot)


def set_second_names(slot: Slot, *, present: bool) -> None:
    """Their links lie outside /etc, where `sed -i` would turn one into a second unit."""
    for name in slot.second_names:
        if present:
            _files.link(_paths.SECOND_NAMES / name, str(slot.public_path))
        else:
            _files.remove(_paths.SECOND_NAMES / name)
        if (_paths.UNITS / name).is_symlink():
            _files.remove(_paths.UNITS / name)


def set_boot(slot: Slot, *, enabled: bool) -> None:
    if not enabled:
        for link in slot.boot_links():
            _files.remove(link)
    elif not slot.boot_links():
        _files.link(_paths.UNITS / "multi-user.target.wants" / slot.public, str(slot.public_path))


def _evict_namesake(slot: Slot) -> None:
    """Another unit has the service's name, so it is stopped and given one that nothing uses."""
    control.systemctl("stop", slot.public, check=False)
    control.systemctl("reset-failed", slot.public, check=False)
    _files.write(_spare(slot), "[Service]\nExecStart=/bin/true\n", 0o644)
    _files.link(_paths.CLAIMS / slot.public, str(_spare(slot)))
    control.systemctl("daemon-reload")


def _spare(slot: Slot) -> Path:
    return _paths.CLAIMS / Slot(slot.name, "gone", slot.adopted).unit
