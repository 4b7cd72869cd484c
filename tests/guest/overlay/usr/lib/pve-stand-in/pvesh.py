# SPDX-License-Identifier: GPL-3.0-or-later
"""A stand-in for the parts of Proxmox's pvesh that the collection and the boot use."""

import json
import os
import sys

import pveam
import runtime
from settings import ROOT, Settings, die, text_of


def containers():
    return sorted(name.removesuffix(".conf") for name in os.listdir(f"{ROOT}/etc/pve/lxc"))


def answer(words):
    match [words[0], *words[1].removeprefix("/nodes/localhost/").split("/"), *words[2:]]:
        case ["get", "lxc", vmid, "status", "current", "--output-format", "json"]:
            pid = runtime.pid(Settings(vmid).vmid)
            ha = {"managed": int(f"ct: {vmid}" in text_of("/etc/pve/ha/resources.cfg"))}
            return {
                "vmid": int(vmid),
                "ha": ha,
                **({"status": "running", "pid": pid} if pid else {"status": "stopped"}),
            }
        case ["get", "storage", "--content", content, "--output-format", "json"]:
            name, kind = {"vztmpl": ("local", "dir"), "rootdir": ("local-lvm", "lvmthin")}[content]
            return [{"storage": name, "type": kind, "active": 1, "enabled": 1, "avail": 1800 << 30}]
        case ["get", "aplinfo", "--output-format", "json"]:
            return [{"template": name, "section": "system"} for name in pveam.offered()]
        case ["get", "storage", "local", "content", "--content", "vztmpl", "--output-format", "json"]:
            return [{"volid": f"local:vztmpl/{name}"} for name in os.listdir(pveam.TEMPLATES)]
        case ["create", "startall"]:
            return [runtime.start(vmid) for vmid in containers() if Settings(vmid).values.get("onboot") == "1"]
        case ["create", "stopall"]:
            return [runtime.stop(vmid) for vmid in containers() if runtime.pid(vmid)]
    return die(f"No '{words[0]}' handler defined for '{words[1]}'")


if __name__ == "__main__":
    print(json.dumps(answer(sys.argv[1:])))
