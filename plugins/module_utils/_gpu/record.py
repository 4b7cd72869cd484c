# SPDX-License-Identifier: GPL-3.0-or-later
"""Record what gpu_binding has set up on a host."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from .. import _files, _records

BOUND = "var/lib/gpufleet-node/binding.json"
# This holds what has left the boot files but is still in force. The reboot that ends it also clears /run.
WITHDRAWN = "run/gpufleet-node/withdrawn.json"


@dataclass(frozen=True)
class Record:
    # Both are keyed by the address of a pinned function.
    drivers: dict[str, str] = field(default_factory=dict)
    pci_ids: dict[str, str] = field(default_factory=dict)
    # These kernel parameters were not there before.
    parameters: list[str] = field(default_factory=list)
    # An interrupted run did not get to rebuild these boot images.
    stale: list[str] = field(default_factory=list)


def load(path: Path) -> Record:
    return _records.read(Record, path) or Record()


def save(path: Path, record: Record) -> None:
    if record == Record():
        _files.remove(path)
    elif record != load(path):
        _records.write(path, record)
