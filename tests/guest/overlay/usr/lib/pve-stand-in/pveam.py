# SPDX-License-Identifier: GPL-3.0-or-later
"""A stand-in for Proxmox's pveam, whose download server is a folder."""

import os
import shutil
import sys

from settings import ROOT, die

SERVER = f"{ROOT}/srv/templates"
INDEX = f"{ROOT}/var/lib/pve-manager/apl-info"
TEMPLATES = f"{ROOT}/var/lib/vz/template/cache"
# A node that was never updated knows only a release that the server has dropped since.
_AS_INSTALLED = ["debian-13-standard_13.0-1_amd64.tar.zst"]


def offered():
    if not os.path.exists(INDEX):
        return _AS_INSTALLED
    with open(INDEX, encoding="utf-8") as file:
        return file.read().split()


def update():
    if not os.path.isdir(SERVER):
        # The real one exits with 0 here too.
        die("update failed - see /var/log/pveam.log for details", 0)
    os.makedirs(os.path.dirname(INDEX), exist_ok=True)
    with open(INDEX, "w", encoding="utf-8") as file:
        file.write("\n".join(os.listdir(SERVER)))


def download(storage, name):
    if name not in offered():
        die("400 Parameter verification failed.\ntemplate: no such template")
    if storage != "local":
        die(f"storage '{storage}' does not support templates")
    if not os.path.exists(f"{SERVER}/{name}"):
        die("download failed: exit code 8")
    os.makedirs(TEMPLATES, exist_ok=True)
    shutil.copyfile(f"{SERVER}/{name}", f"{TEMPLATES}/{name}")


if __name__ == "__main__":
    {"update": update, "download": download}[sys.argv[1]](*sys.argv[2:])
