# SPDX-License-Identifier: GPL-3.0-or-later
"""A hand-written unit's directives go into the inventory with the values that systemd gives them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

from .. import _paths
from .._errors import Refused
from .._host import processes
from .._service.unit_text import FIREWALL_FILE, GATE_VARIABLE
from .._systemd import syntax
from .._systemd.configuration import Configuration, sections
from . import hazards

Directives = dict[str, dict[str, Any]]
# Their effect is in the command line, the environment or the user.
ABSORBED = ("Description", "Documentation", "ExecStart", "Environment", "EnvironmentFile", "UnsetEnvironment", "User")
# A safe handover needs its own way to start, stop and log.
REPLACED = (
    *("Type", "PIDFile", "GuessMainPID", "RemainAfterExit", "NotifyAccess", "Restart", "SuccessExitStatus", "ExecStop"),
    *("KillMode", "KillSignal", "SendSIGKILL", "TimeoutStopSec", "PassEnvironment"),
    *(
        "StandardOutput",
        "StandardError",
        "SyslogIdentifier",
        "StartLimitBurst",
        "StartLimitInterval",
        "StartLimitIntervalSec",
    ),
)
_IMPLIED = re.compile(r"(basic|sysinit|shutdown)\.target|.*\.slice|-\.mount|systemd-journald\.socket")
_DEPENDENCIES = ("After", "Before", "Wants", "Requires", "Conflicts")
# `systemctl show` prints these in a form that does not mean the same in a unit.
_UNFAITHFUL = re.compile(
    r"DynamicUser|.*Credential.*|SystemCall.*|Bind.*Paths|Temporary.*|IO.*(Max|DeviceWeight)|Restrict[AN].*"
)
_OUR_HOOK = re.compile(f"{GATE_VARIABLE}|{_paths.SERVICES}/.*/{FIREWALL_FILE}|{_paths.VOLATILE}/")
_COMMAND_PREFIXES = {"ignore-failure": "-", "privileged": "+", "no-setuid": "!", "no-env-expand": ":"}
_LIMITS = {
    "LimitNOFILE": "open files",
    "LimitMEMLOCK": "locked memory",
    "LimitSTACK": "stack size",
    "LimitAS": "address space",
}
_NUMA_POLICIES = {"prefer": "preferred", "bind": "bind", "interleave": "interleave", "local": "local"}


def of_unit(configuration: Configuration, keys: Iterable[str]) -> Directives:
    carried: Directives = {}
    for written in keys:
        key = "TimeoutStartSec" if written == "TimeoutSec" else written
        if key not in (*ABSORBED, *REPLACED) and (values := list(filter(None, _values(configuration, key)))):
            carried.setdefault(sections()[key], {})[key] = values[0] if len(values) == 1 else values
    return carried


def of_process(configuration: Configuration, pid: int) -> dict[str, str]:
    """Find what a script may have done to the server with numactl, taskset, nice or ulimit."""
    found = {}
    if os.sched_getaffinity(pid) != os.sched_getaffinity(1):
        found["CPUAffinity"] = processes.status(pid, "Cpus_allowed_list")
    if niceness := os.getpriority(os.PRIO_PROCESS, pid):
        found["Nice"] = str(niceness)
    policy, _colon, nodes = processes.memory_policy(pid).partition(":")
    if policy in _NUMA_POLICIES:
        found |= {"NUMAPolicy": _NUMA_POLICIES[policy], **({"NUMAMask": nodes} if nodes else {})}
    for key, name in _LIMITS.items():
        soft, hard = processes.limit(pid, name)
        # SGLang raises some soft limits by itself.
        if hard != configuration.value(key):
            found[key] = f"{soft}:{hard}"
    return found


def commands(configuration: Configuration, key: str) -> list[str]:
    """Write a hook's commands in a unit's syntax, without our own and those that kill by name."""
    return [
        "".join(_COMMAND_PREFIXES.get(flag, "") for flag in flags) + " ".join(map(syntax.quoted, words))
        for words, flags in configuration.commands(key)
        if not hazards.kills_by_name(words) and not _OUR_HOOK.search(" ".join(words))
    ]


def _values(configuration: Configuration, key: str) -> list[str]:
    if key.startswith("Exec") and key != "ExecSearchPath":
        return commands(configuration, key)
    if key in _DEPENDENCIES:
        return [" ".join(sorted(unit for unit in configuration.exact(key, "Unit") if not _IMPLIED.fullmatch(unit)))]
    if key.startswith(("Condition", "Assert")):
        tests = configuration.exact("Conditions" if key.startswith("Condition") else "Asserts", "Unit")
        return ["|" * test[1] + "!" * test[2] + test[3].replace("%", "%%") for test in tests if test[0] == key]
    if key.startswith("Limit"):
        soft, hard = configuration.value(f"{key}Soft"), configuration.value(key)
        return [hard if soft == hard else f"{soft}:{hard}"]
    if key == "CPUQuota":
        return [f"{configuration.exact('CPUQuotaPerSecUSec') / 10_000:g}%"]
    if key == "CPUAffinity" and configuration.value("CPUAffinityFromNUMA") == "yes":
        return ["numa"]
    shown = configuration.shown.get(key) or configuration.shown.get(re.sub("Sec$", "USec", key))
    if shown is None or "[unprintable]" in shown or _UNFAITHFUL.fullmatch(key):
        raise Refused(f"its directive {key}= cannot be carried over faithfully")
    return [re.sub(r"^!", "-", value).replace("%", "%%") for value in shown]
