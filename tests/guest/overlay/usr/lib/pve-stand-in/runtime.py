# SPDX-License-Identifier: GPL-3.0-or-later
"""Running a stand-in container with real LXC, configured as Proxmox does it but without AppArmor."""

import os
import subprocess

from settings import ROOT, Settings, die, verify

CONTAINER_ROOT = 100000


def folder(vmid):
    return f"{ROOT}/var/lib/lxc/{vmid}"


def pid(vmid):
    found = subprocess.run(["lxc-info", "-n", vmid, "-pH"], capture_output=True, text=True, check=False).stdout
    return int(found) if found.strip() else None


def start(vmid):
    settings = Settings(vmid)
    settings.apply_pending([*settings.pending, *settings.deleting])
    settings.save()
    os.makedirs(folder(vmid), exist_ok=True)
    with open(f"{folder(vmid)}/config", "w", encoding="utf-8") as file:
        file.writelines(f"{key} = {value}\n" for key, value in _lxc_keys(settings))
    log = f"{folder(vmid)}/start.log"
    if (
        _makes_a_node_twice(settings)
        or subprocess.run(["lxc-start", "-n", vmid, "-o", log, "-l", "DEBUG"], check=False).returncode
    ):
        die(f"startup for container '{vmid}' failed")


def limit_memory(vmid, mebibytes):
    """At once, and whatever is in use."""
    if os.path.exists(limit := f"{ROOT}/sys/fs/cgroup/lxc/{vmid}/memory.max"):
        with open(limit, "w", encoding="ascii") as file:
            file.write(f"{mebibytes}M")


def _makes_a_node_twice(settings):
    """Proxmox's autodev hook runs after LXC's mount entries and mount hooks, and dies where a path exists."""
    paths = {device["path"] for device in settings.of_kind("dev")}
    made = {os.path.normpath(f"/{value.split()[1]}") for key, value in settings.raw if key == "lxc.mount.entry"}
    if ("lxc.hook.mount", "/usr/share/lxc/hooks/nvidia") in settings.raw:
        made.add("/dev/nvidiactl")
    return bool(paths & made)


def stop(vmid):
    subprocess.run(["lxc-stop", "-n", vmid], check=True)


def _lxc_keys(settings):
    vmid = settings.vmid
    yield from {
        "lxc.cgroup.relative": 0,
        "lxc.cgroup.dir.monitor": f"lxc.monitor/{vmid}",
        "lxc.cgroup.dir.container": f"lxc/{vmid}",
        "lxc.cgroup.dir.container.inner": "ns",
        "lxc.apparmor.profile": "unconfined",
        "lxc.uts.name": settings.values.get("hostname", f"CT{vmid}"),
        "lxc.rootfs.path": f"{folder(vmid)}/rootfs",
        "lxc.rootfs.options": "idmap=container",
        "lxc.cgroup2.memory.max": f"{settings.values.get('memory', 512)}M",
    }.items()
    for name in ("common", "userns"):
        yield "lxc.include", f"/usr/share/lxc/config/{name}.conf"
    # As in Proxmox, an unprivileged container is confined by having no other nodes and no way to make them.
    yield "lxc.cgroup2.devices.allow", "a"
    yield "lxc.mount.auto", "sys:mixed"
    yield "lxc.tty.max", 0
    for kind in "ug":
        yield "lxc.idmap", f"{kind} 0 {CONTAINER_ROOT} 65536"
    for network in settings.of_kind("net"):
        yield from (("lxc.net.0.type", "veth"), ("lxc.net.0.link", network["bridge"]), ("lxc.net.0.flags", "up"))
        yield "lxc.net.0.hwaddr", network["hwaddr"]
        if network.get("ip", "dhcp") != "dhcp":
            yield "lxc.net.0.ipv4.address", network["ip"]
    for mount in settings.of_kind("mp"):
        access = "ro" if mount.get("ro") == "1" else "rw"
        yield "lxc.mount.entry", f"{_source(vmid, mount)} {mount['mp'].lstrip('/')} none bind,{access},create=dir"
    for device in settings.of_kind("dev"):
        yield from _device_keys(vmid, device)
    yield from settings.raw


def _source(vmid, mount):
    """A volume is a folder that belongs to the container's root."""
    if mount["volume"].startswith("/"):
        return mount["volume"]
    path = f"{folder(vmid)}/{mount['volume'].partition(':')[2]}"
    os.makedirs(path, exist_ok=True)
    if not ROOT:
        os.chown(path, CONTAINER_ROOT, CONTAINER_ROOT)
    return path


def _device_keys(vmid, device):
    """As in Proxmox: a private node with the same numbers, mounted at the same path."""
    path = verify("dev0", device["path"])
    number = os.stat(ROOT + path).st_rdev
    major, minor = os.major(number), os.minor(number)
    node = f"{folder(vmid)}/{path.replace('/', '_')}"
    owner = ":".join(str(CONTAINER_ROOT + int(device.get(name, 0))) for name in ("uid", "gid"))
    make = f"rm -f {node}; mknod -m {device.get('mode', '0660')} {node} c {major} {minor}; chown {owner} {node}"
    yield "lxc.hook.pre-start", f"/bin/sh -ec '{make}'"
    yield "lxc.cgroup2.devices.allow", f"c {major}:{minor} rw"
    yield "lxc.mount.entry", f"{node} {path[1:]} none bind,create=file"
