# SPDX-License-Identifier: GPL-3.0-or-later
"""A hand-written unit in the place of one of our two."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .. import _files
from .._engine.flags import Flags
from .._systemd import control
from .revision import Revision
from .slots import Slot

ORIGINAL = "original"


@dataclass(frozen=True)
class OriginalSlot(Slot):
    @property
    def unit(self) -> str:
        return self.alias

    def present(self) -> bool:
        return self.named() not in (self.other.path.resolve(), self.other.other.path.resolve())

    def install(self, revision: Revision, keys: Flags) -> None:
        """Puts its files back as they were, the unit itself last."""
        for path, contents in reversed((revision.original or {})["files"].items()):
            if contents is None:
                _files.remove(Path(path))
            elif "link" in contents:
                _files.link(Path(path), contents["link"])
            else:
                _files.write(Path(path), contents["text"], contents["mode"])

    def is_the_service(self, *, at_boot: bool) -> bool:
        # Until the first real change, how it boots is the operator's business.
        return True

    def become_the_service(self, *, at_boot: bool) -> None:
        if at_boot:
            self.remove_second_name()
        else:
            control.systemctl("disable", "--no-reload", self.unit)

    def remove_the_service(self) -> None:
        self.become_the_service(at_boot=False)

    def uninstall(self) -> None:
        """The alias takes its file's place."""


def slot_of(name: str, letter: str, adopted: str | None) -> Slot:
    return (OriginalSlot if letter == ORIGINAL else Slot)(name, letter, adopted)


def without_killing(revision: Revision) -> list[list[str]]:
    """Directives that take the kill-by-name lines out of a hand-written unit's hooks."""
    harmless = (revision.original or {}).get("harmless", {})
    return [
        ["Service", hook, line]
        for hook, lines in harmless.items()
        if hook not in ("ExecStart", "ExecStop")
        for line in ("", *lines)
    ]


def kills_to_start(revision: Revision) -> bool:
    return "ExecStart" in (revision.original or {}).get("harmless", {})
