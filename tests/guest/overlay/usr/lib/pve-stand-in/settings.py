# SPDX-License-Identifier: GPL-3.0-or-later
"""A stand-in for Proxmox's container configuration. It shares no code with the collection that it tests."""

import fcntl
import hashlib
import os
import re
import sys

ROOT = os.environ.get("PVE_STAND_IN_ROOT", "")
SIMPLE = ("memory", "hostname", "onboot", "unprivileged", "protection", "lock", "cores", "tags")
# Applied to a running container at once. Unlike Proxmox, the stand-in hot-adds no mount or device.
IMMEDIATE = ("hostname", "onboot", "protection", "lock", "cores", "tags", "memory", "net0")
NUMBER = r"\d+"
FLAG = "[01]"
ANY = ".+"
# The first property is the one that may go without its name.
SCHEMAS = {
    "dev": {"path": ANY, "mode": "0[0-7]{3}", "uid": NUMBER, "gid": NUMBER, "deny-write": FLAG},
    "mp": {"volume": ANY, "mp": ANY, "ro": FLAG, "backup": FLAG, "replicate": FLAG, "size": ANY},
    "net": dict.fromkeys(("", "name", "bridge", "ip", "gw", "ip6", "gw6", "hwaddr", "type", "firewall", "tag"), ANY),
    "features": dict.fromkeys(("", "nesting", "keyctl", "fuse"), FLAG),
}


def die(message, status=255):
    print(message, file=sys.stderr)
    sys.exit(status)


def text_of(path):
    """Empty for a file that the node lacks."""
    if not os.path.exists(ROOT + path):
        return ""
    with open(ROOT + path, encoding="utf-8") as file:
        return file.read()


def kind_of(key):
    found = re.fullmatch(r"(dev|mp|net)(\d+)|features", key)
    return None if not found or int(found[2] or 0) > 255 else found[1] or key


def properties(key, value):
    unnamed = next(iter(SCHEMAS[kind_of(key)]))
    return dict(part.split("=", 1) if "=" in part else (unnamed, part) for part in value.split(","))


def verify(key, value):
    """Check a value as Proxmox's API schema does, and return it as Proxmox stores it."""
    kind = kind_of(key)
    if not kind:
        return value
    given = properties(key, value)

    def reject(name, problem):
        die(f"400 Parameter verification failed.\n{key}: invalid format - format error\n{key}.{name}: {problem}\n")

    for name, text in given.items():
        if name not in SCHEMAS[kind]:
            reject(name, "property is not defined in schema and the schema does not allow additional properties")
        if not re.fullmatch(SCHEMAS[kind][name], text):
            reject(name, "value does not match the regex pattern")
    for name in {"mp": ["mp"], "net": ["name"]}.get(kind, ()):
        if name not in given:
            reject(name, "property is missing and it is not optional")
    if kind == "dev" and not given["path"].startswith("/dev/"):
        reject("path", f"invalid format - {given['path']} is not a valid device path")
    if kind == "dev" and not os.path.exists(ROOT + given["path"]):
        die(f"Device {given['path']} does not exist", 2)
    if kind == "net":
        given = {"hwaddr": "BC:24:11:" + os.urandom(3).hex(":").upper(), "type": "veth", **given}
        return ",".join(f"{name}={given[name]}" for name in sorted(given, key=lambda name: (name != "name", name)))
    return value


class Settings:
    def __init__(self, vmid, new=False):
        self.vmid = vmid
        self.path = f"{ROOT}/etc/pve/lxc/{vmid}.conf"
        self.comments, self.values, self.raw, self.pending, self.deleting = [], {}, [], {}, []
        if not new and not os.path.exists(self.path):
            die(f"Configuration file 'nodes/pve1/lxc/{vmid}.conf' does not exist", 2)
        text = ""
        if not new:
            with open(self.path, encoding="utf-8") as file:
                text = file.read()
        self.digest = hashlib.sha1(text.encode()).hexdigest()
        main, *sections = re.split(r"^(?=\[)", text, flags=re.MULTILINE)
        self.snapshots = [section for section in sections if not section.startswith("[pve:pending]")]
        for line in main.splitlines():
            if line.startswith("#"):
                self.comments.append(line)
            elif found := re.fullmatch(r"(lxc\.[\w.-]+)(?::|\s*=)\s*(.*?)\s*", line):
                self.raw.append(found.groups())
            elif found := re.fullmatch(r"([a-z_]+\d*):\s*(.+?)\s*", line):
                self.values[found[1]] = found[2]
        for section in set(sections) - set(self.snapshots):
            self.pending = dict(re.findall(r"^(\w+): (.*)", section, re.MULTILINE))
            self.deleting = re.findall(r"\w+", self.pending.pop("delete", ""))

    def of_kind(self, kind):
        return [properties(key, value) for key, value in self.values.items() if kind_of(key) == kind]

    def apply_pending(self, keys):
        for key in keys:
            if key in self.deleting:
                self.deleting.remove(key)
                self.values.pop(key, None)
            elif key in self.pending:
                self.values[key] = self.pending.pop(key)

    def save(self):
        pending = {**self.pending, **({"delete": ",".join(self.deleting)} if self.deleting else {})}
        lines = [*self.comments, *(f"{key}: {value}" for key, value in sorted(self.values.items()) + self.raw)]
        if pending:
            lines += ["", "[pve:pending]", *(f"{key}: {value}" for key, value in sorted(pending.items()))]
        lines += [f"\n{snapshot.strip()}" for snapshot in self.snapshots]
        with open(f"{self.path}.tmp", "w", encoding="utf-8") as file:
            file.write("\n".join(lines) + "\n")
        os.replace(f"{self.path}.tmp", self.path)


def lock(vmid):
    """Hold the container's lock until this process ends."""
    os.makedirs(f"{ROOT}/run/lock/lxc", exist_ok=True)
    fcntl.flock(os.open(f"{ROOT}/run/lock/lxc/pve-config-{vmid}.lock", os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX)
