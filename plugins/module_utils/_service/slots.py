# SPDX-License-Identifier: GPL-3.0-or-later
"""A service is one plain unit, and has two slots so that an old and a new server can overlap in a handover.

Meanwhile each server runs under its slot's name, and the service's name is an alias under /run that no boot meets.
One rename then switches what boots, and a reload gives the server that stays its service's name.
"""

from __future__ import annotations

import json
import os
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from .. import _files, _paths
from .._digest import digest
from .._host import accounts, firewall
from .._sglang import command as sglang
from .._sglang.exposure import ADMIN_KEY_VARIABLE
from .._sglang.flags import Flags
from .._systemd import syntax
from .._systemd.syntax import Directive
from . import unit_text
from .revision import Revision, SavedFile
from .store import Store

HAND_WRITTEN = "original"
_OVERRIDE = "zz-gpufleet-rollout.conf"


@dataclass(frozen=True)
class Slot:
    name: str
    letter: str
    # The service has taken over the hand-written unit of this name.
    adopted: str | None = None

    # The unit can take a name apart from the service's, so another can run beside it.
    can_overlap = True
    # The unit reads its keys from our file.
    takes_new_keys = True

    @property
    def unit(self) -> str:
        """Return the unit's name during a handover."""
        # systemd lets an instance's name be an alias only for a unit with the same instance.
        instance = "".join(self.public.removesuffix(".service").partition("@")[1:])
        return f"sglang-{self.name}.{self.letter}{instance}.service"

    @property
    def public(self) -> str:
        return self.adopted or self.usual_name

    @property
    def usual_name(self) -> str:
        return f"sglang-{self.name}.service"

    @property
    def second_names(self) -> list[str]:
        return [] if "@" in self.public or self.public == self.usual_name else [self.usual_name]

    @property
    def other(self) -> Slot:
        return Slot(self.name, "b" if self.letter == "a" else "a", self.adopted)

    @property
    def path(self) -> Path:
        """This file exists during a handover. Release 0.1.0 kept it, with the service's name as a link to it."""
        return _paths.UNITS / self.unit

    @property
    def public_path(self) -> Path:
        return _paths.UNITS / self.public

    @property
    def file(self) -> Path:
        """Return the file that the live server's next start would follow."""
        return self.path if self.path.exists() and not self.public_path.exists() else self.public_path

    @property
    def parts(self) -> unit_text.Parts:
        folder = _paths.SERVICES / self.name
        return unit_text.Parts(
            env_file=folder / f"{self.letter}.env",
            keys_file=folder / f"{self.letter}.keys.yaml",
            admin_file=folder / "admin.env",
            firewall_file=folder / unit_text.FIREWALL_FILE,
            firewall_table=f"gpufleet_{self.name}_{self.letter}",
            group=f"sglang-{self.name}",
        )

    def command(self, revision: Revision) -> list[str]:
        return unit_text.command(revision, self.parts)

    def text(self, revision: Revision) -> str:
        return unit_text.server(self.name, revision, self.parts)

    def install(self, revision: Revision, keys: Flags) -> None:
        parts = self.parts
        _files.write(parts.env_file, syntax.environment_file(revision.env))
        _files.write(parts.firewall_file, firewall.SCRIPT)
        if not self.admin_env():
            _files.write(parts.admin_file, f"{ADMIN_KEY_VARIABLE}={secrets.token_hex(24)}\n")
        self.write_keys(keys, revision)
        _files.write(self.path, self.text(revision), 0o644)

    def uninstall(self, successor: Slot | None) -> None:
        """Its variables and keys become links to the successor's, so that a copy of its unit still starts."""
        for part in ("env_file", "keys_file"):
            own = getattr(self.parts, part)
            if successor and successor.can_overlap and (theirs := getattr(successor.parts, part)).exists():
                _files.link(own, theirs.name)
            else:
                _files.remove(own)
        _files.remove(self.path)

    def write_keys(self, keys: Flags, revision: Revision, *, keeping_owner: bool = False) -> None:
        """The server may read its keys through its group, but only root may change them."""
        group = self.parts.group if self.takes_new_keys and revision.user != "root" else None
        path, owner = self.parts.keys_file, accounts.root_with(group)
        # An edited unit of release 0.1.0 does not grant that group, so there the file stays its user's.
        if keeping_owner and path.exists():
            owner = path.stat().st_uid, owner[1]
        if hidden := {**sglang.private(revision.flags), **keys}:
            _files.write(path, sglang.keys_text(hidden), 0o440, owner)
        else:
            _files.remove(path)

    def keys(self) -> Flags:
        """Read the file of keys, in which a damaged one has none."""
        with suppress(OSError, ValueError, AttributeError):
            values = json.loads(self.parts.keys_file.read_bytes())
            return {name: value if isinstance(value, list) else [str(value)] for name, value in values.items() if value}
        return {}

    def admin_env(self) -> dict[str, str]:
        path = self.parts.admin_file
        key = path.read_text(encoding="utf-8").partition("=")[2].strip() if path.exists() else ""
        return {ADMIN_KEY_VARIABLE: key} if key else {}

    def as_live_in(self, store: Store, history: list[int]) -> Store:
        return replace(store, slot=self.letter, history=history, unit_digest=self._digest())

    def digest_of(self, revision: Revision) -> str:
        return digest([self.text(revision), syntax.environment_file(revision.env)])

    def is_named_by_its_unit(self) -> bool:
        return self.file.exists() and str(self.parts.env_file).encode() in self.file.read_bytes()

    def edited_files(self, store: Store, live: Revision) -> list[Path]:
        """List the files that are no longer as we wrote them."""
        if not self.file.exists() or self._digest() == store.unit_digest:
            return []
        env_file, as_written = self.parts.env_file, syntax.environment_file(live.env).encode()
        return [self.file] if env_file.exists() and env_file.read_bytes() == as_written else [self.file, env_file]

    def drop_ins(self) -> list[Path]:
        """List the operator's drop-ins, on the service's name or on either slot's."""
        roots = (_paths.UNITS, _paths.UNITS.with_name("system.control"), _paths.VOLATILE_UNITS)
        folders = [root / f"{unit}.d" for root in roots for unit in (self.public, self.unit, self.other.unit)]
        return [path for folder in folders for path in sorted(folder.glob("*.conf")) if path.name != _OVERRIDE]

    def override(self, directives: Sequence[Directive]) -> None:
        """Change the unit for the length of a handover. The file is under /run, so that no boot can meet it."""
        _files.write(self._override_file, syntax.unit(directives), 0o644)

    def end_override(self) -> None:
        _files.remove(self._override_file)
        _files.remove_if_empty(self._override_file.parent)

    def boot_links(self) -> list[Path]:
        units = dict.fromkeys([self.public, self.unit])
        return [link for unit in units for link in _paths.UNITS.glob(f"*.target.*/{unit}") if link.is_symlink()]

    def _digest(self) -> str:
        return digest([os.fsdecode(path.read_bytes()) for path in (self.file, self.parts.env_file) if path.exists()])

    @property
    def _override_file(self) -> Path:
        return _paths.VOLATILE_UNITS / f"{self.unit}.d" / _OVERRIDE


class HandWrittenSlot(Slot):
    """The operator's own unit takes the place of one of our two, under the service's name."""

    can_overlap = takes_new_keys = False

    @property
    def unit(self) -> str:
        return self.public

    def install(self, revision: Revision, keys: Flags) -> None:
        """Put its files back as they were, the unit itself last. Whether it boots stays as it is now."""
        files = revision.hand_written.files if revision.hand_written else {}
        for path, saved in reversed(files.items()):
            if path.endswith(f".wants/{self.unit}") and not (saved and os.path.lexists(path)):
                continue
            if saved is None:
                _files.remove(Path(path))
            elif saved.link:
                _files.link(Path(path), saved.link)
            else:
                _files.write(Path(path), saved.text, saved.mode)

    def is_installed(self, revision: Revision) -> bool:
        files = revision.hand_written.files if revision.hand_written else {}
        return SavedFile.of(self.path) == files.get(str(self.path))

    def uninstall(self, successor: Slot | None) -> None:
        """Our unit takes its file's place."""

    def as_live_in(self, store: Store, history: list[int]) -> Store:
        """The unit is the operator's again, and is looked at anew in every run."""
        return replace(store, slot=None, history=[])


def slot_of(name: str, letter: str, adopted: str | None) -> Slot:
    return (HandWrittenSlot if letter == HAND_WRITTEN else Slot)(name, letter, adopted)


def next_letter(current: Slot | None, revision: Revision | None) -> str:
    if revision and revision.hand_written:
        return HAND_WRITTEN
    return current.other.letter if current else "a"


def is_ours(unit: str) -> bool:
    """Judge by the file of variables, which a first rollout writes before it has any record."""
    if found := re.fullmatch(r"sglang-(.+)\.([ab])(@.*)?\.service", unit):
        return Slot(found[1], found[2]).parts.env_file.exists()
    return any(
        Slot(path.parent.name, path.stem, unit).is_named_by_its_unit() for path in _paths.SERVICES.glob("*/?.env")
    )
