# SPDX-License-Identifier: GPL-3.0-or-later
"""What gpu_binding has set up on a host."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from .. import _files, _records

BOUND = "var/lib/gpufleet-node/binding.json"
# What is gone from the boot files but still in force. The reboot that ends it also clears /run.
WITHDRAWN = "run/gpufleet-node/withdrawn.json"


@dataclass(frozen=True)
class Record:
    # The driver and the PCI id of each pinned function.
    drivers: dict[str, str] = field(default_factory=dict)
    pci_ids: dict[str, str] = field(default_factory=dict)
    # Kernel parameters that were not there before.
    parameters: list[str] = field(default_factory=list)
    # Boot images that an interrupted run did not get to rebuild.
    stale: list[str] = field(default_factory=list)


def load(path: Path) -> Record:
    return _records.read(Record, path) or Record()


def save(path: Path, record: Record) -> None:
    if record == Record():
        _files.remove(path)
    elif record != load(path):
        _records.write(path, record)
