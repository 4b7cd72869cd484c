# SPDX-License-Identifier: GPL-3.0-or-later
"""These are the SGLang servers on a host that are not ours."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .. import _paths
from .._errors import Failure
from .._host import processes
from .._service.slots import is_ours
from .._sglang.launch_line import MENTION, servers_among
from .._systemd import control
from .hazards import with_scripts
from .observation import Observation, observe


@dataclass(frozen=True)
class Others:
    adoptable: list[Observation]
    # Each of these units comes with the reason why it cannot be adopted.
    declined: dict[str, str]
    # These servers run outside any system unit.
    loose: list[int]


def find() -> Others:
    running = {pid: processes.service_of(pid) for pid in servers_among(processes.all_pids())}
    adoptable, declined = [], {}
    for unit in sorted({*filter(None, running.values()), *_units_that_mention_sglang()}):
        try:
            if not is_ours(unit):
                adoptable.append(observe(unit))
        except (Failure, OSError) as reason:
            declined[unit] = str(reason)
    return Others(adoptable, declined, [pid for pid, unit in running.items() if unit is None])


def whereabouts(pid: int) -> str:
    """Say where one of the loose servers runs."""
    if unit := processes.user_unit_of(pid):
        return f"runs in the user unit {unit}, and units of `systemctl --user` are not adopted"
    return "runs outside any unit"


def _units_that_mention_sglang() -> set[str]:
    # Units that are neither running nor enabled are not loaded, so they have to be asked for by name.
    on_disk = [path.name for path in _paths.UNITS.glob("*.service") if not path.name.endswith("@.service")]
    shown = control.systemctl("show", "--all", "--property=Id,ExecStart", "--", "*.service", *on_disk)
    units = set()
    for block in shown.split("\n\n"):
        name = re.search(r"^Id=(.+)$", block, re.MULTILINE)
        start = re.search(r"argv\[\]=(.*?) ; ignore_errors", block, re.DOTALL)
        if name and start and MENTION.search(with_scripts(start[1].split())):
            units.add(name[1])
    return units
