# SPDX-License-Identifier: GPL-3.0-or-later
"""A variable may have been meant for this collection although nothing in it reads that name."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from pathlib import Path

from ansible.utils.display import Display

_NAME = re.compile(r"(?<![\w.])(?:sglang|gpu_host|gpu_container|model_store)_\w+")
_READERS = ("roles/*/*/*.yml", "playbooks/*.yml", "plugins/plugin_utils/_fleet/*.py")


def misspelt(names: Iterable[str]) -> dict[str, str]:
    """Pair each name with the variable that it resembles. One that resembles none is the operator's own."""
    root = Path(__file__).parents[2]
    files = (path for pattern in _READERS for path in root.glob(pattern))
    known = {name for path in files for name in _NAME.findall(path.read_text(encoding="utf-8"))}
    unknown = (name for name in names if name not in known and not name.startswith(("ansible_", "_")))
    near = {name: difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.87) for name in unknown}
    # Whole words added, as in my_sglang_services, are no slip of the finger.
    return {name: meant for name, found in near.items() for meant in found if f"_{meant}_" not in f"_{name}_"}


def warn_of_misspellings(names: Iterable[str]) -> None:
    for name, meant in misspelt(names).items():
        Display().warning(f"gpufleet.inference reads no variable {name}. Did you mean {meant}?")
