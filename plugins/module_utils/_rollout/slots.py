# SPDX-License-Identifier: GPL-3.0-or-later
"""A service's two units, and the links that make one of them the service.

`sglang-NAME.service` is a link to the live unit, and the boot target wants that link.
One rename therefore switches both what the name means and what boots.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import _files, _paths
from .._digest import digest
from .._engine.flags import Flags
from .._systemd import syntax
from .._values import is_loopback
from .revision import Revision
from .store import SERVICES

GATE_VARIABLE = "GPUFLEET_GATE"
SHIELDS = _paths.VOLATILE / "shields"
_OVERRIDE = "zz-gpufleet-rollout.conf"
# Gone after a boot, and yet ahead of /etc.
_CLAIMS = _paths.VOLATILE_UNITS.with_name("system.control")
_HEADER = "# Written by gpufleet.inference. Change the inventory, not this file.\n"


@dataclass(frozen=True)
class Slot:
    name: str
    letter: str
    # The name of the hand-written unit that the service has taken over.
    adopted: str | None = None

    @property
    def unit(self) -> str:
        # systemd lets an instance's name be an alias only for a unit with the same instance.
        instance = "".join(self.alias.removesuffix(".service").partition("@")[1:])
        return f"sglang-{self.name}.{self.letter}{instance}.service"

    @property
    def alias(self) -> str:
        return self.adopted or self._usual_name

    @property
    def other(self) -> Slot:
        return Slot(self.name, "b" if self.letter == "a" else "a", self.adopted)

    def present(self) -> bool:
        """Whether `unit` still names this unit and no other."""
        return True

    @property
    def path(self) -> Path:
        return _paths.UNITS / self.unit

    @property
    def shield(self) -> Path:
        """Exists while an nftables table, named as the file is, guards this unit's gate."""
        return SHIELDS / f"gpufleet_{self.name}_{self.letter}"

    def command(self, revision: Revision) -> list[str]:
        return [
            *revision.command,
            *(["--config", str(self.keys_file)] if revision.key_names or revision.private_flags else []),
        ]

    def text(self, revision: Revision) -> str:
        own = [
            ["Unit", "Description", f"SGLang {self.name}, revision {revision.number}"],
            *(
                ["Service", "Environment", syntax.quoted(f"{name}={value}")]
                for name, value in revision.base_env.items()
            ),
            ["Service", "Environment", f"{GATE_VARIABLE}="],
            ["Service", "EnvironmentFile", str(self._env_file)],
            ["Service", "ExecStart", f"{syntax.command(self.command(revision))} \\\n    ${GATE_VARIABLE}"],
        ]
        if not is_loopback(revision.host):
            # The gate listens for as long as the process that was started with it.
            lift = f"[ ! -e {self.shield} ] || {{ /usr/sbin/nft delete table inet {self.shield.name}; "
            lift += f"/bin/rm {self.shield}; }}"
            own.append(["Service", "ExecStopPost", "-+" + syntax.command(["/bin/sh", "-c", lift])])
        install = [["Install", "Alias", self.alias], ["Install", "WantedBy", "multi-user.target"]]
        return _HEADER + syntax.unit([*own, *revision.directives, *install])

    def install(self, revision: Revision, keys: Flags) -> None:
        _files.write(self._env_file, syntax.environment_file(revision.env))
        self.write_keys(revision, {**revision.private_flags, **keys})
        _files.write(self.path, self.text(revision), 0o644)

    def write_keys(self, revision: Revision, keys: Flags) -> None:
        values = {name: words[0] if len(words) == 1 else words for name, words in keys.items()}
        if values:
            # SGLang reads YAML, of which JSON is a part.
            _files.write(self.keys_file, json.dumps(values, ensure_ascii=False) + "\n", 0o400, revision.user)

    def keys(self) -> Flags:
        values = json.loads(self.keys_file.read_bytes()) if self.keys_file.exists() else {}
        return {name: [value] if isinstance(value, str) else value for name, value in values.items()}

    def digest(self) -> str:
        return digest([os.fsdecode(path.read_bytes()) for path in (self.path, self._env_file) if path.exists()])

    def drop_ins(self) -> list[Path]:
        """The operator's, on either unit or the alias."""
        roots = (_paths.UNITS, _paths.UNITS.with_name("system.control"), _paths.VOLATILE_UNITS)
        folders = [root / f"{unit}.d" for root in roots for unit in (self.alias, self.unit, self.other.unit)]
        return [path for folder in folders for path in sorted(folder.glob("*.conf")) if path.name != _OVERRIDE]

    def files(self) -> list[Path]:
        return [self.path, self._env_file]

    def suspect_files(self, revision: Revision) -> list[Path]:
        """Those that can explain another digest."""
        as_written = syntax.environment_file(revision.env).encode()
        untouched = self._env_file.exists() and self._env_file.read_bytes() == as_written
        return [self.path] if untouched else self.files()

    def override(self, directives: Sequence[Sequence[str]]) -> None:
        """For the length of a handover. Under /run, so that no boot can meet it."""
        _files.write(self._override_file, syntax.unit(directives), 0o644)

    def claim_names(self) -> None:
        """Until the commit, and before it starts: a reload that merges a name into a running unit can mark it dead."""
        for drop_in in (_paths.UNITS / f"{self.alias}.d").glob("*.conf"):
            _files.link(_CLAIMS / drop_in.parent.name / drop_in.name, os.devnull)
        for name in self._names:
            _files.link(_CLAIMS / name, str(self.path))

    def drop_claims(self) -> None:
        for link in (*(_CLAIMS / name for name in self._names), *(_CLAIMS / f"{self.alias}.d").glob("*.conf")):
            if link.is_symlink():
                _files.remove(link)
        _files.remove_if_empty(_CLAIMS / f"{self.alias}.d")

    def named(self) -> Path:
        """The unit file that the service's name leads to now."""
        claim = _CLAIMS / self.alias
        return (claim if claim.is_symlink() else _paths.UNITS / self.alias).resolve()

    def end_override(self) -> None:
        _files.remove(self._override_file)
        _files.remove_if_empty(self._override_file.parent)

    def is_the_service(self, *, at_boot: bool) -> bool:
        return self.named() == self.path.resolve() and any(map(os.path.lexists, self._boot_links)) == at_boot

    def become_the_service(self, *, at_boot: bool) -> None:
        _files.link(_paths.UNITS / self.alias, str(self.path))
        for name in self._names[1:]:
            _files.link(_paths.UNITS / name, str(_paths.UNITS / self.alias))
        if at_boot:
            _files.link(self._boot_links[0], str(_paths.UNITS / self.alias))
        # The second is what `systemctl enable` makes.
        for link in self._boot_links[1:] if at_boot else self._boot_links:
            _files.remove(link)

    def uninstall(self) -> None:
        for path in (self._boot_links[1], self.path, self._env_file, self.keys_file):
            _files.remove(path)

    def remove_the_service(self) -> None:
        _files.remove(self._boot_links[0])
        _files.remove(_paths.UNITS / self.alias)
        self.remove_second_name()

    def remove_second_name(self) -> None:
        for name in self._names[1:]:
            _files.remove(_paths.UNITS / name)

    @property
    def _names(self) -> list[str]:
        return [self.alias] if "@" in self.alias else list(dict.fromkeys([self.alias, self._usual_name]))

    @property
    def _usual_name(self) -> str:
        return f"sglang-{self.name}.service"

    @property
    def _boot_links(self) -> list[Path]:
        return [_paths.UNITS / "multi-user.target.wants" / unit for unit in (self.alias, self.unit)]

    @property
    def _env_file(self) -> Path:
        return SERVICES / self.name / f"{self.letter}.env"

    @property
    def keys_file(self) -> Path:
        return SERVICES / self.name / f"{self.letter}.keys.yaml"

    @property
    def _override_file(self) -> Path:
        return _paths.VOLATILE_UNITS / f"{self.unit}.d" / _OVERRIDE


def is_ours(unit: str) -> bool:
    """By its name and its file of variables, which a first rollout writes before it has any record."""
    found = re.fullmatch(r"sglang-(.+)\.([ab])(@.*)?\.service", unit)
    return bool(found and Slot(found[1], found[2]).files()[1].exists())
