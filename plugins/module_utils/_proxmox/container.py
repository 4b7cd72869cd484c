# SPDX-License-Identifier: GPL-3.0-or-later
"""Carry out pve_container: create the container if it is missing, then update it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .._errors import Refused
from .._gpu.pci import read_devices
from .._gpu.selection import select
from .._gpu.sysfs import ROOT
from .._host.guest_config import Config
from . import advice, creation, resources
from .node import Container
from .request import Request, validate
from .update import Update


def converge(request: Request, *, check_mode: bool, root: Path = ROOT) -> dict[str, Any]:
    validate(root, request)
    container = Container(root, request.vmid)
    config = container.read_config()
    gpus = select("gpus", request.gpus, read_devices(root))
    if not gpus:
        raise Refused("gpus names no GPU")
    settings = {} if config else creation.settings(root, request, gpus)
    pid, under_ha = container.status() if config else (None, False)
    result: dict[str, Any] = {
        "changed": True,
        "created": config is None,
        "running": bool(pid) or not check_mode,
        "restart": False,
        "restart_reasons": [],
        "disruptions": [],
        "replaced_network": None,
        "services": [],
        "host_keys": [],
        "addresses": [],
        "devices": {},
    }
    try:
        wanted = resources.resolve(root, request, gpus)
    except resources.NodeNotReady as error:
        if not check_mode:
            raise Refused(f"{error}. Run the role gpu_host on the node first, and reboot if it says so") from None
        return {**result, "warnings": [f"container {request.vmid} not checked: {error} until gpu_host has run"]}
    result["devices"] = {address: f"/dev/nvidia{minor}" for address, minor in wanted.minors.items()}

    if config:
        result |= Update(container, request, wanted, config, pid).run(check_mode)
        result["warnings"] += advice.on_being_tied_down(config, under_ha=under_ha)
    else:
        template = creation.find_template(root, request.template)
        if not check_mode:
            creation.create(
                container, template or creation.download_template(root, request.template), settings, request
            )
        config = container.read_config() or Config(current=settings)
        result |= Update(container, request, wanted, config, None).run(check_mode)
        origin = f"create from {template}" if template else f"download {request.template or 'a Debian template'}"
        result["diff"] = {"before": "", "after": f"# {origin}\n{result['diff']['after']}"}
    return {**result, "warnings": [f"container {request.vmid}: {note}" for note in result["warnings"]]}
