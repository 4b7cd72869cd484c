# SPDX-License-Identifier: GPL-3.0-or-later
"""A revision is rendered as plain units, which work without the collection."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .._sglang import command as sglang
from .._sglang import exposure
from .._systemd import syntax
from .._systemd.syntax import Directive, section
from .revision import Revision

GATE_VARIABLE = "GPUFLEET_GATE"
FIREWALL_FILE = "firewall.sh"
HEADER = "# Written by gpufleet.inference. Change the inventory, not this file.\n"


@dataclass(frozen=True)
class Parts:
    """A server's unit refers to these files and names."""

    env_file: Path
    keys_file: Path
    admin_file: Path
    firewall_file: Path
    firewall_table: str
    # Its members may read the keys.
    group: str


def command(revision: Revision, parts: Parts) -> list[str]:
    has_secrets = revision.key_names or sglang.private(revision.flags)
    return [*revision.command, f"--{sglang.CONFIG}", str(parts.keys_file)] if has_secrets else revision.command


def companions(name: str, revision: Revision) -> dict[str, str]:
    return {f"sglang-{name}:{role}": HEADER + syntax.unit(lines) for role, lines in revision.companions.items()}


def server(name: str, revision: Revision, parts: Parts) -> str:
    variables = [*(f"{variable}={value}" for variable, value in revision.base_env.items()), f"{GATE_VARIABLE}="]
    start = f"{syntax.command(command(revision, parts))} \\\n    ${GATE_VARIABLE}"
    lines = [
        Directive("Unit", "Description", f"SGLang {name}, revision {revision.number} (journalctl -t sglang-{name})"),
        *(Directive("Unit", "Wants", companion) for companion in companions(name, revision)),
        *(Directive("Service", "Environment", syntax.quoted(each)) for each in variables),
    ]
    if exposure.takes_an_admin_key(revision.flags, revision.env):
        lines += section("Service", EnvironmentFile=f"-{parts.admin_file}")
    lines += section("Service", EnvironmentFile=str(parts.env_file), ExecStart=start)
    if not revision.open_because:
        script = "-+" + syntax.command(["/bin/sh", str(parts.firewall_file), parts.firewall_table])
        lines += section("Service", ExecStartPost=f"{script} $MAINPID", ExecStopPost=script)
    lines += revision.directives
    has_the_group = revision.user == parts.group and "unit.Group" not in revision.settings
    if revision.user != "root" and not has_the_group:
        lines += section("Service", SupplementaryGroups=parts.group)
    return HEADER + syntax.unit([*lines, *section("Install", WantedBy="multi-user.target")])
