# SPDX-License-Identifier: GPL-3.0-or-later
"""Manage the users that servers run as."""

from __future__ import annotations

import grp
import os
import pwd
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .._commands import run
from .._errors import Refused

_OUR_MARK = "SGLang service (gpufleet.inference)"


def find(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        return None


def gpu_groups() -> list[str]:
    """Return the groups through which this host grants access to GPUs."""
    return [group.gr_name for group in grp.getgrall() if group.gr_name in ("video", "render")]


def group_ids(names: Sequence[str]) -> list[int]:
    if missing := [name for name in names if not (name.isdecimal() or _group(name))]:
        raise Refused(f"the group {missing[0]} does not exist on this host")
    return [int(name) if name.isdecimal() else grp.getgrnam(name).gr_gid for name in names]


def ensure(name: str, home: Path) -> None:
    if not find(name):
        _ensure_group(name)
        options = ["--system", "--gid", name, "--no-create-home", "--shell", "/usr/sbin/nologin"]
        run(["useradd", *options, "--home-dir", str(home), "--comment", _OUR_MARK, name])


def _ensure_group(name: str) -> None:
    if not _group(name):
        run(["groupadd", "--system", name])


def root_with(group: str | None) -> tuple[int, int]:
    """Return the ids for a file that root owns and the group may read. A missing group is made."""
    if group:
        _ensure_group(group)
    return 0, grp.getgrnam(group).gr_gid if group else 0


def is_ours(account: pwd.struct_passwd) -> bool:
    return account.pw_gecos == _OUR_MARK


def remove_if_ours(name: str) -> None:
    account = find(name)
    if account and is_ours(account):
        run(["userdel", name])
    if not find(name) and (group := _group(name)) and not group.gr_mem:
        run(["groupdel", name], check=False)


def own_folder(folder: Path, name: str) -> None:
    account = pwd.getpwnam(name)
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    os.chown(folder, account.pw_uid, account.pw_gid)


def acting_as(name: str, env: Mapping[str, str], groups: Sequence[str | int] = ()) -> dict[str, Any]:
    """Return options for `spawn` that give a process the identity and environment that systemd would."""
    account = pwd.getpwnam(name)
    return {
        "user": account.pw_uid,
        "group": account.pw_gid,
        "extra_groups": [*os.getgrouplist(name, account.pw_gid), *groups],
        "env": {"HOME": account.pw_dir, "USER": name, "LOGNAME": name, "LANG": "C.UTF-8", **env},
    }


def _group(name: str) -> grp.struct_group | None:
    try:
        return grp.getgrnam(name)
    except KeyError:
        return None
