# SPDX-License-Identifier: GPL-3.0-or-later
"""A service has two slots for its server's unit, so that an old and a new server can overlap.

`sglang-NAME.service` is a link to the live unit, and the boot target wants that link.
One rename therefore switches both what the name means and what boots.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .. import _files, _paths
from .._digest import digest
from .._sglang import command as sglang
from .._sglang.flags import Flags
from .._systemd import control, syntax
from .._systemd.syntax import Directive, section
from .._values import is_loopback
from .revision import Revision
from .store import Store

GATE_VARIABLE = "GPUFLEET_GATE"
HAND_WRITTEN = "original"
_OVERRIDE = "zz-gpufleet-rollout.conf"
_HEADER = "# Written by gpufleet.inference. Change the inventory, not this file.\n"


@dataclass(frozen=True)
class Slot:
    name: str
    letter: str
    # The service has taken over the hand-written unit of this name.
    adopted: str | None = None

    # The unit has a name apart from the service's, so another can run beside it.
    can_overlap = True
    # The unit reads its keys from our file.
    takes_new_keys = True

    @property
    def unit(self) -> str:
        # systemd lets an instance's name be an alias only for a unit with the same instance.
        instance = "".join(self.alias.removesuffix(".service").partition("@")[1:])
        return f"sglang-{self.name}.{self.letter}{instance}.service"

    @property
    def alias(self) -> str:
        return self.adopted or self.usual_name

    @property
    def usual_name(self) -> str:
        return f"sglang-{self.name}.service"

    @property
    def other(self) -> Slot:
        return Slot(self.name, "b" if self.letter == "a" else "a", self.adopted)

    @property
    def path(self) -> Path:
        return _paths.UNITS / self.unit

    @property
    def env_file(self) -> Path:
        return _paths.SERVICES / self.name / f"{self.letter}.env"

    @property
    def keys_file(self) -> Path:
        return self.env_file.with_suffix(".keys.yaml")

    @property
    def shield(self) -> Path:
        """This file exists while an nftables table of the same name guards the unit's gate."""
        return _paths.SHIELDS / f"gpufleet_{self.name}_{self.letter}"

    def present(self) -> bool:
        """Tell whether `unit` still names this unit and no other."""
        return True

    def took_the_name_early(self) -> bool:
        """Tell whether a boot before the commit would bring this unit up."""
        return False

    def command(self, revision: Revision) -> list[str]:
        has_secrets = revision.key_names or sglang.private(revision.flags)
        return [*revision.command, f"--{sglang.CONFIG}", str(self.keys_file)] if has_secrets else revision.command

    def units(self, revision: Revision) -> dict[str, str]:
        """Render the revision's units by name. The server's belongs to this slot, and the others to the service."""
        companions = {f"sglang-{self.name}:{role}": lines for role, lines in revision.companions.items()}
        variables = [*(f"{name}={value}" for name, value in revision.base_env.items()), f"{GATE_VARIABLE}="]
        start = f"{syntax.command(self.command(revision))} \\\n    ${GATE_VARIABLE}"
        server = [
            Directive("Unit", "Description", f"SGLang {self.name}, revision {revision.number}"),
            *(Directive("Unit", "Wants", name) for name in companions),
            *(Directive("Service", "Environment", syntax.quoted(each)) for each in variables),
            *section("Service", EnvironmentFile=str(self.env_file), ExecStart=start),
        ]
        if not is_loopback(revision.host):
            # The gate listens for as long as the process that was started with it.
            lift = f"[ ! -e {self.shield} ] || {{ /usr/sbin/nft delete table inet {self.shield.name}; "
            lift += f"/bin/rm {self.shield}; }}"
            server += section("Service", ExecStopPost="-+" + syntax.command(["/bin/sh", "-c", lift]))
        server += [*revision.directives, *section("Install", Alias=self.alias, WantedBy="multi-user.target")]
        return {name: _HEADER + syntax.unit(lines) for name, lines in {self.unit: server, **companions}.items()}

    def install(self, revision: Revision, keys: Flags) -> None:
        _files.write(self.env_file, syntax.environment_file(revision.env))
        self.write_keys({**sglang.private(revision.flags), **keys}, revision.user)
        _files.write(self.path, self.units(revision)[self.unit], 0o644)

    def uninstall(self) -> None:
        for path in (self._boot_links[1], self.path, self.env_file, self.keys_file):
            _files.remove(path)

    def write_keys(self, keys: Flags, user: str) -> None:
        if keys:
            _files.write(self.keys_file, sglang.keys_text(keys), 0o400, user)

    def keys(self) -> Flags:
        values = json.loads(self.keys_file.read_bytes()) if self.keys_file.exists() else {}
        return {name: [value] if isinstance(value, str) else value for name, value in values.items()}

    def as_live_in(self, store: Store, history: list[int]) -> Store:
        return replace(store, slot=self.letter, history=history, unit_digest=self._digest())

    def edited_files(self, store: Store, live: Revision) -> list[Path]:
        """List the files that are no longer as we wrote them."""
        if not self.path.exists() or self._digest() == store.unit_digest:
            return []
        as_written = syntax.environment_file(live.env).encode()
        untouched = self.env_file.exists() and self.env_file.read_bytes() == as_written
        return [self.path] if untouched else [self.path, self.env_file]

    def drop_ins(self) -> list[Path]:
        """List the operator's drop-ins, on either unit or the alias."""
        roots = (_paths.UNITS, _paths.UNITS.with_name("system.control"), _paths.VOLATILE_UNITS)
        folders = [root / f"{unit}.d" for root in roots for unit in (self.alias, self.unit, self.other.unit)]
        return [path for folder in folders for path in sorted(folder.glob("*.conf")) if path.name != _OVERRIDE]

    def override(self, directives: Sequence[Directive]) -> None:
        """Change the unit for the length of a handover. The file is under /run, so that no boot can meet it."""
        _files.write(self._override_file, syntax.unit(directives), 0o644)

    def end_override(self) -> None:
        _files.remove(self._override_file)
        _files.remove_if_empty(self._override_file.parent)

    def claim_names(self) -> None:
        """Take the service's names until the commit. A reload that gave them to a running unit could mark it dead."""
        for drop_in in (_paths.UNITS / f"{self.alias}.d").glob("*.conf"):
            _files.link(_paths.CLAIMS / drop_in.parent.name / drop_in.name, os.devnull)
        for name in self._names:
            _files.link(_paths.CLAIMS / name, str(self.path))

    def drop_claims(self) -> None:
        masks = _paths.CLAIMS / f"{self.alias}.d"
        for link in (*(_paths.CLAIMS / name for name in self._names), *masks.glob("*.conf")):
            if link.is_symlink():
                _files.remove(link)
        _files.remove_if_empty(masks)

    def starts_at_boot(self) -> bool | None:
        """Return None if the service's name leads to another unit."""
        return any(map(os.path.lexists, self._boot_links)) if self._named() == self.path.resolve() else None

    def become_the_service(self, *, at_boot: bool) -> None:
        _files.link(_paths.UNITS / self.alias, str(self.path))
        for name in self._names[1:]:
            _files.link(_paths.UNITS / name, str(_paths.UNITS / self.alias))
        ours, from_systemctl_enable = self._boot_links
        if at_boot:
            _files.link(ours, str(_paths.UNITS / self.alias))
        else:
            _files.remove(ours)
        _files.remove(from_systemctl_enable)

    def remove_the_service(self) -> None:
        for path in (self._boot_links[0], *(_paths.UNITS / name for name in self._names)):
            _files.remove(path)

    def _named(self) -> Path:
        claim = _paths.CLAIMS / self.alias
        return (claim if claim.is_symlink() else _paths.UNITS / self.alias).resolve()

    def _digest(self) -> str:
        return digest([os.fsdecode(path.read_bytes()) for path in (self.path, self.env_file) if path.exists()])

    @property
    def _names(self) -> list[str]:
        return [self.alias] if "@" in self.alias else list(dict.fromkeys([self.alias, self.usual_name]))

    @property
    def _boot_links(self) -> list[Path]:
        return [_paths.UNITS / "multi-user.target.wants" / unit for unit in (self.alias, self.unit)]

    @property
    def _override_file(self) -> Path:
        return _paths.VOLATILE_UNITS / f"{self.unit}.d" / _OVERRIDE


class HandWrittenSlot(Slot):
    """The operator's own unit takes the place of one of our two."""

    can_overlap = takes_new_keys = False

    @property
    def unit(self) -> str:
        return self.alias

    def present(self) -> bool:
        return self._named() not in (self.other.path.resolve(), self.other.other.path.resolve())

    def took_the_name_early(self) -> bool:
        return self.present()

    def install(self, revision: Revision, keys: Flags) -> None:
        """Put its files back as they were, the unit itself last."""
        files = revision.hand_written.files if revision.hand_written else {}
        for path, saved in reversed(files.items()):
            if saved is None:
                _files.remove(Path(path))
            elif saved.link:
                _files.link(Path(path), saved.link)
            else:
                _files.write(Path(path), saved.text, saved.mode)

    def uninstall(self) -> None:
        """The alias takes its file's place."""

    def as_live_in(self, store: Store, history: list[int]) -> Store:
        """The unit is the operator's again, and is looked at anew in every run."""
        return replace(store, slot=None, history=[])

    def become_the_service(self, *, at_boot: bool) -> None:
        if at_boot:
            for name in self._names[1:]:
                _files.remove(_paths.UNITS / name)
        else:
            control.systemctl("disable", "--no-reload", self.unit)

    def remove_the_service(self) -> None:
        self.become_the_service(at_boot=False)


def slot_of(name: str, letter: str, adopted: str | None) -> Slot:
    return (HandWrittenSlot if letter == HAND_WRITTEN else Slot)(name, letter, adopted)


def next_letter(current: Slot | None, revision: Revision | None) -> str:
    if revision and revision.hand_written:
        return HAND_WRITTEN
    return current.other.letter if current else "a"


def is_ours(unit: str) -> bool:
    """Judge by the name and the file of variables, which a first rollout writes before it has any record."""
    found = re.fullmatch(r"sglang-(.+)\.([ab])(@.*)?\.service", unit)
    return bool(found and Slot(found[1], found[2]).env_file.exists())
