# SPDX-License-Identifier: GPL-3.0-or-later
"""What a handover leaves on its units, whichever way it ends."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from .. import _files
from .._engine import gate
from .._errors import Failure
from .._systemd import control
from .ledger import Ledger
from .slots import Slot


def retire(slots: Iterable[Slot]) -> None:
    """Finish with units whose server is gone. A shield stays until then, as the gate listens until then."""
    for slot in slots:
        if slot.present():
            # Waits for systemd to finish the stop.
            control.systemctl("stop", slot.unit, check=False)
            control.systemctl("reset-failed", slot.unit, check=False)
        if slot.shield.exists():
            with suppress(Failure):
                gate.remove_shield(slot.shield.name)
            _files.remove(slot.shield)


def release(ledger: Ledger) -> None:
    """End the handover's hold on the units."""
    for move in ledger.moves:
        for slot in filter(None, (move.old_slot, move.new_slot)):
            slot.end_override()
        move.new_slot.drop_claims()
    control.systemctl("daemon-reload")
