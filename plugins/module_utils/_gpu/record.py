# SPDX-License-Identifier: GPL-3.0-or-later
"""What gpu_binding has set up on a host."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path

from .. import _files

_PATH = "var/lib/gpufleet-node/binding.json"
_FORMAT = 1


@dataclass(frozen=True)
class Record:
    # The driver and the PCI id of each pinned function.
    drivers: dict[str, str] = field(default_factory=dict)
    pci_ids: dict[str, str] = field(default_factory=dict)
    # Kernel parameters that were not there before.
    parameters: list[str] = field(default_factory=list)
    # Boot images that an interrupted run did not get to rebuild.
    stale: list[str] = field(default_factory=list)


def load(root: Path) -> Record:
    return Record(**_files.read_record(root / _PATH, _FORMAT) or {})


def save(root: Path, record: Record) -> None:
    if record == Record():
        _files.remove(root / _PATH)
    else:
        _files.write_record(root / _PATH, _FORMAT, asdict(record))
