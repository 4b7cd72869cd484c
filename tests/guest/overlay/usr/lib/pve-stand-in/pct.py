# SPDX-License-Identifier: GPL-3.0-or-later
"""A stand-in for the parts of Proxmox's pct that the collection uses."""

import os
import re
import shutil
import subprocess
import sys

import runtime
from settings import IMMEDIATE, ROOT, SIMPLE, Settings, die, kind_of, lock, properties, text_of, verify


def parse_options(command, words, extra):
    options = dict(zip((word.removeprefix("--") for word in words[::2]), words[1::2], strict=True))
    for key in options:
        if not (kind_of(key) or key in SIMPLE or key in extra):
            die(f"Unknown option: {key}\n400 unable to parse option\npct {command} <vmid> [OPTIONS]")
    return {key: verify(key, value) for key, value in options.items()}


def create(vmid, template, *words):
    options = parse_options("create", words, ("rootfs", "ssh-public-keys"))
    settings = Settings(vmid, new=True)
    if os.path.exists(settings.path):
        die(f"CT {vmid} already exists on node 'pve1'")
    archive = f"{ROOT}/var/lib/vz/template/cache/{template.removeprefix('local:vztmpl/')}"
    if not os.path.exists(archive):
        die(f"volume '{template}' does not exist")
    version = re.search(r"Package: pve-container\n(?:.+\n)*?Version: (.+)", text_of("/var/lib/dpkg/status"))
    numbers = version and [int(part) for part in version[1].split(".")]
    if "debian-13" in template and numbers and (numbers < [5, 3, 1] or [6] < numbers < [6, 0, 10]):
        die(f"unable to create CT {vmid} - unsupported debian version '13.1'")
    if keys := options.pop("ssh-public-keys", None):
        validate_keys(keys)
    rootfs = f"{runtime.folder(vmid)}/rootfs"
    os.makedirs(f"{rootfs}/root/.ssh")
    subprocess.run(["tar", "-xf", archive, "--numeric-owner", "-C", rootfs], check=True)
    if keys:
        shutil.copy(keys, f"{rootfs}/root/.ssh/authorized_keys")
    for number, key in enumerate(key for key in options if key == "rootfs" or kind_of(key) == "mp"):
        options[key] = re.sub(r"^([\w-]+):(\d+)(.*)", rf"\1:vm-{vmid}-disk-{number}\3,size=\2G", options[key])
    settings.values = {"arch": "amd64", "ostype": "debian", "swap": "512", **options}
    settings.save()


def validate_keys(path):
    with open(path, encoding="utf-8") as file:
        if not all(re.match(r"[^#]*ssh-\S+\s+AAAA", line) for line in file if line.strip()):
            die("SSH public key validation error")


def set_options(vmid, *words):
    options = parse_options("set", words, ("delete", "digest"))
    settings = Settings(vmid)
    if "lock" in settings.values:
        die(f"CT is locked ({settings.values['lock']})")
    if options.pop("digest", settings.digest) != settings.digest:
        die("detected modified configuration - file changed by other user? Try again.")
    if "unprivileged" in options:
        die("unable to modify read-only option: 'unprivileged'")
    if re.search(rf"^local: {vmid}-\d+", text_of("/etc/pve/replication.cfg"), re.MULTILINE):
        mounts = [properties(key, value) for key, value in options.items() if kind_of(key) == "mp"]
        if any(mount["volume"].startswith("/") and mount.get("replicate") != "0" for mount in mounts):
            die("cannot add non-replicatable volume to a replicated VM")
    deleted = [key for key in options.pop("delete", "").split(",") if key]
    for key in deleted:
        settings.pending.pop(key, None)
        if key in settings.values and key not in settings.deleting:
            settings.deleting.append(key)
    for key, value in options.items():
        settings.deleting = [other for other in settings.deleting if other != key]
        settings.pending[key] = value
        if settings.values.get(key) == value:
            del settings.pending[key]
    running = runtime.pid(vmid)
    settings.apply_pending([key for key in [*deleted, *options] if key in IMMEDIATE or not running])
    settings.save()
    if running and "memory" in options:
        runtime.limit_memory(vmid, options["memory"])
    # Proxmox has saved the file by the time that it finds out.
    if running and "net0" in options and (bridge := properties("net0", options["net0"])["bridge"]) != "vmbr0":
        die(f"400 Parameter verification failed.\nnet0: unable to hotplug net0: bridge '{bridge}' does not exist")


def start(vmid):
    if runtime.pid(vmid):
        die(f"CT {vmid} already running")
    runtime.start(vmid)


def shutdown(vmid, *_timeout):
    if not runtime.pid(vmid):
        die(f"CT {vmid} not running")
    runtime.stop(vmid)


def reboot(vmid, *_timeout):
    shutdown(vmid)
    runtime.start(vmid)


def status(vmid):
    print(f"status: {'running' if runtime.pid(vmid) else 'stopped'}")


def execute(vmid, *words):
    if not runtime.pid(vmid):
        die(f"container '{vmid}' not running!")
    environment = "--clear-env" if words[:2] == ("--keep-env", "0") else "--keep-env"
    os.execvp("lxc-attach", ["lxc-attach", "-n", vmid, environment, *words[words.index("--") :]])


LOCKING = {"create": create, "set": set_options, "start": start, "shutdown": shutdown, "reboot": reboot}

if __name__ == "__main__":
    if sys.argv[1] in LOCKING:
        lock(sys.argv[2])
    {**LOCKING, "status": status, "exec": execute}[sys.argv[1]](*sys.argv[2:])
