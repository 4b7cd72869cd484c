# SPDX-License-Identifier: GPL-3.0-or-later
"""The template of a new container: one that the node has, or else one from Proxmox's index."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from .._commands import run
from .._errors import Failure, Refused
from .node import pvesh, storages

_DEBIAN = re.compile(r"debian-(\d+)-standard_(.*)_amd64")
# By major version of pve-container: the first release that can set up Debian 13's point releases.
_KNOWS_DEBIAN_13 = {5: [5, 3, 1], 6: [6, 0, 10]}


def present(root: Path, wanted: str | None) -> str | None:
    """The template to use, or None if it has to be downloaded first."""
    if wanted and ":vztmpl/" not in wanted:
        return wanted
    names = [wanted.partition(":")[0]] if wanted else storages("vztmpl")
    volumes = [entry["volid"] for name in names for entry in pvesh(f"storage/{name}/content", "--content", "vztmpl")]
    if wanted:
        return wanted if wanted in volumes else None
    return _newest_debian(root, volumes)


def download(root: Path, wanted: str | None) -> str:
    # It exits with 0 even when it fails, and the index that came with Proxmox may then still do.
    run(["pveam", "update"])
    offered = [entry["template"] for entry in pvesh("aplinfo")]
    if wanted:
        storage, _folder, name = wanted.partition(":vztmpl/")
        if name not in offered:
            raise Refused(f"neither the node nor `pveam available` has the template {wanted}")
    else:
        storage, name = _storage(), _newest_debian(root, offered) or ""
        if not name:
            raise Refused("neither the node nor `pveam available` has a Debian 12 or 13 template: set template")
    try:
        run(["pveam", "download", storage, name])
    except Failure as failure:
        raise Failure(f"cannot download {name}; upload a template to the node instead. {failure}") from failure
    return f"{storage}:vztmpl/{name}"


def _storage() -> str:
    names = storages("vztmpl")
    if not names:
        raise Refused("no storage of the node takes container templates: allow the content vztmpl on one")
    return "local" if "local" in names else min(names)


def _newest_debian(root: Path, names: Iterable[str]) -> str | None:
    releases = (12, 13) if _sets_up_debian_13(root) else (12,)
    versions = {
        name: _numbers(f"{found[1]} {found[2]}")
        for name in names
        if (found := _DEBIAN.match(name.rpartition("/")[2])) and int(found[1]) in releases
    }
    return max(versions, key=versions.__getitem__, default=None)


def _sets_up_debian_13(root: Path) -> bool:
    query = ["dpkg-query", f"--admindir={root}/var/lib/dpkg", "--show", "--showformat=${Version}", "pve-container"]
    version = _numbers(run(query, check=False).stdout)
    return not version or version >= _KNOWS_DEBIAN_13.get(version[0], version)


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]
