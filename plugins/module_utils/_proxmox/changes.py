# SPDX-License-Identifier: GPL-3.0-or-later
"""Decide which keys of a container must change, without touching it."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass

from .._errors import Refused
from .._host.guest_config import Config, RawKey, format_properties, format_switch, is_true, parse_properties

GUARD = "/usr/local/sbin/gpufleet-container-gpus"
SHARED_NODES = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")
CPUS = "lxc.cgroup2.cpuset.cpus"
# These keys of ours act on a running container at once. Each value holds in the key's absence.
APPLIED_LIVE = {"memory": "512", "net0": ""}

_GPU_NODE = re.compile(r"/dev/nvidia\d+")
# Every GPU counts, not only the chosen ones, because a card's number can change at a boot.
_OUR_NODES = r"dev/nvidia(\d+|ctl|-uvm|-uvm-tools)"
_SLOTS = 256
_HOOK = "lxc.hook.pre-start"
_MEMS = "lxc.cgroup2.cpuset.mems"


@dataclass(frozen=True)
class Mount:
    source: str
    path: str
    read_only: bool = True


@dataclass(frozen=True)
class Pinning:
    cpus: str
    memory_nodes: str
    # If that is the whole machine, only an earlier, narrower pin needs changing.
    everything: bool


@dataclass(frozen=True)
class Wanted:
    # This maps each GPU's address to its device minor.
    minors: dict[str, int]
    mounts: list[Mount]
    pinning: Pinning | None
    memory: int | None
    network: dict[str, str]
    onboot: bool | None

    @property
    def nodes(self) -> list[str]:
        return [*(f"/dev/nvidia{minor}" for minor in self.minors.values()), *SHARED_NODES]


@dataclass(frozen=True)
class Changes:
    # This holds the wanted value of each key that we answer for. None means that the key must go.
    managed: dict[str, str | None]
    updates: dict[str, str]
    deletions: list[str]
    raw_removed: list[RawKey]
    raw_added: list[RawKey]

    def __bool__(self) -> bool:
        return bool(self.updates or self.deletions or self.raw_removed or self.raw_added)


def plan_changes(config: Config, wanted: Wanted) -> Changes:
    managed = {**_devices(config, wanted.nodes), **_mounts(config, wanted.mounts), **_plain(config, wanted)}
    upcoming = config.upcoming
    raw = _raw_keys(config, wanted)
    replaced = [(key, value) for key, value in config.raw if key in dict(raw) and (key != _HOOK or GUARD in value)]
    changes = Changes(
        managed=managed,
        updates={key: value for key, value in managed.items() if value is not None and value != upcoming.get(key)},
        deletions=[key for key, value in managed.items() if value is None and key in upcoming],
        raw_removed=[entry for entry in replaced if entry not in raw] + _superseded(config),
        raw_added=[entry for entry in raw if entry not in config.raw],
    )
    _refuse_impossible(config, changes)
    return changes


def restart_reasons(config: Config, changes: Changes) -> list[str]:
    """Return the keys that a running container takes up only at a restart."""
    waiting = [key for key in changes.managed if key in config.pending]
    # Proxmox VE 9 can add a device at once, but a program that is running would not look for it.
    cold = [
        key
        for key in [*changes.updates, *changes.deletions]
        if key.startswith(("dev", "features")) or (key.startswith("mp") and key in config.current)
    ]
    return sorted({*waiting, *cold, *(key for key, value in changes.raw_added + changes.raw_removed)})


def disruptions(config: Config, changes: Changes) -> list[str]:
    """Return what Proxmox applies to a running container at once, although it can hurt what runs there."""
    found = []
    limit = int(config.current.get("memory", APPLIED_LIVE["memory"]))
    if int(changes.updates.get("memory", limit)) < limit:
        found.append(f"less memory ({changes.updates['memory']} MiB, from {limit})")
    if "net0" in changes.updates:
        found.append("another network")
    return found


def _devices(config: Config, nodes: list[str]) -> dict[str, str | None]:
    managed: dict[str, str | None] = {}
    missing = list(nodes)
    for key, value in _numbered(config, "dev").items():
        device = parse_properties(value, "path")
        path = device.get("path", "")
        if path in missing:
            missing.remove(path)
            # Services run as users of their own, and Proxmox's default is root only.
            has_access = "mode" in device or "gid" in device or "uid" in device
            managed[key] = value if has_access else f"{value},mode=0666"
        elif _GPU_NODE.fullmatch(path):
            managed[key] = None
    for path in missing:
        vacated = next((key for key, value in managed.items() if value is None), None)
        managed[vacated or _free_key(config, "dev", managed)] = f"{path},mode=0666"
    return managed


def _mounts(config: Config, mounts: list[Mount]) -> dict[str, str | None]:
    existing = {
        _normal(parse_properties(value, "volume").get("mp", "")): (key, value)
        for key, value in _numbered(config, "mp").items()
    }
    managed: dict[str, str | None] = {}
    for mount in mounts:
        key, value = existing.get(_normal(mount.path)) or (_free_key(config, "mp", managed), "")
        properties = parse_properties(value, "volume")
        source = properties.get("volume", "")
        if value and (not source.startswith("/") or source.startswith("/dev/")):
            raise Refused(f"{mount.path} in the container is the volume {source} ({key}), which is never replaced")
        if not value or _normal(source) != _normal(mount.source) or is_true(properties.get("ro")) != mount.read_only:
            properties.update(volume=_normal(mount.source), mp=_normal(mount.path), ro=format_switch(mount.read_only))
            # Proxmox cannot replicate a folder, and would refuse either this mount or a replication job.
            properties["replicate"] = "0"
            value = format_properties(properties, "volume")
        managed[key] = value
    return managed


def _plain(config: Config, wanted: Wanted) -> dict[str, str | None]:
    upcoming = config.upcoming
    managed: dict[str, str | None] = {}
    if wanted.memory is not None:
        managed["memory"] = str(wanted.memory)
    if wanted.onboot is not None and wanted.onboot != is_true(upcoming.get("onboot")):
        managed["onboot"] = format_switch(wanted.onboot)
    if wanted.network:
        # Merge, because Proxmox makes up a new MAC address for an interface that is sent without one.
        managed["net0"] = _merged(upcoming.get("net0", "name=eth0"), wanted.network)
    # systemd needs nesting; in a privileged container it would expose the host, so that stays the operator's choice.
    if is_true(upcoming.get("unprivileged")):
        managed["features"] = _merged(upcoming.get("features", ""), {"nesting": "1"})
    return managed


def _raw_keys(config: Config, wanted: Wanted) -> list[RawKey]:
    raw = [(_HOOK, f"{GUARD} check {' '.join(wanted.minors)}"), ("lxc.prlimit.memlock", "unlimited")]
    pinning = wanted.pinning
    if pinning and (not pinning.everything or {CPUS, _MEMS} <= dict(config.raw).keys()):
        raw += [(CPUS, pinning.cpus), (_MEMS, pinning.memory_nodes)]
    return raw


def _refuse_impossible(config: Config, changes: Changes) -> None:
    if is_true(config.current.get("template")):
        raise Refused("it is a template, which cannot run")
    if changes and "lock" in config.current:
        raise Refused(f"it is locked ({config.current['lock']}); try again when that has finished")
    if is_true(config.current.get("protection")) and any(key.startswith("mp") for key in changes.updates):
        raise Refused("its mounts must change, which `protection: 1` forbids")
    _refuse_inconvertible(config)


def _numbered(config: Config, prefix: str) -> dict[str, str]:
    """Return the keys `prefixN` in order, including those whose deletion is only pending."""
    settings = {**config.current, **config.upcoming}
    return {key: settings[key] for number in range(_SLOTS) if (key := f"{prefix}{number}") in settings}


def _free_key(config: Config, prefix: str, managed: dict[str, str | None]) -> str:
    taken = {*config.current, *config.pending, *managed}
    for number in range(_SLOTS):
        if f"{prefix}{number}" not in taken:
            return f"{prefix}{number}"
    raise Refused(f"all {_SLOTS} {prefix}N keys are in use")


def _merged(value: str, wanted: dict[str, str]) -> str:
    properties = parse_properties(value)
    if "hwaddr" in wanted and wanted["hwaddr"].lower() == properties.get("hwaddr", "").lower():
        wanted = {**wanted, "hwaddr": properties["hwaddr"]}
    return value if wanted.items() <= properties.items() else format_properties({**properties, **wanted})


def _normal(path: str) -> str:
    return posixpath.normpath(f"/{path.lstrip('/')}")


def _superseded(config: Config) -> list[RawKey]:
    """Find older guides' lines for our nodes. Proxmox makes `devN` nodes last, and fails the start if one exists."""
    return [line for line in config.raw if _is_nvidia_hook(line) or re.search(f"/{_OUR_NODES}$", _mount_target(line))]


def _refuse_inconvertible(config: Config) -> None:
    """Refuse lines that may do more than make our nodes, since removing those is the operator's decision."""
    for line in config.raw:
        key, value = line
        if _is_nvidia_hook(line) and not is_true(config.current.get("unprivileged")):
            raise Refused(
                "LXC's nvidia mount hook fails in a privileged container; remove that line, which is not needed"
            )
        is_early_hook = key in ("lxc.hook.autodev", "lxc.hook.mount")
        makes_nodes = is_early_hook and re.search(rf"\b(mknod|touch|mount)\b.*{_OUR_NODES}", value)
        if makes_nodes or _mount_target(line) == "/dev":
            raise Refused(
                f"`{key}: {value}` makes NVIDIA's device nodes, and Proxmox fails where they exist; remove it"
            )


def _is_nvidia_hook(line: RawKey) -> bool:
    return line[0] == "lxc.hook.mount" and line[1].endswith("/hooks/nvidia")


def _mount_target(line: RawKey) -> str:
    key, fields = line[0], line[1].split()
    return _normal(fields[1]) if key == "lxc.mount.entry" and len(fields) > 1 else ""
