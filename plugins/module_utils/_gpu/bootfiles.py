# SPDX-License-Identifier: GPL-3.0-or-later
"""Plan the edits that make a binding outlast a reboot."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .. import _files
from .._commands import run
from .._errors import Refused
from . import boot, cmdline
from .pci import VFIO
from .record import Record

INITRAMFS = "initramfs"
LOADER = "boot loader"

_HOOK = "etc/initramfs-tools/hooks/gpufleet"
_MODULES = "etc/modules-load.d/gpufleet.conf"
_HEADER = "# Managed by gpufleet.inference.gpu_binding; state=absent removes it.\n"
# Should a pin keep the node from booting, gpufleet.pins=off in the boot menu skips the pins.
_HOOK_TEXT = """\
#!/bin/sh
{header}\
# /init reads conf.d before it starts udev or loads a module, so no module can get to a card first.
[ "$1" = prereqs ] && exit 0
cat >"$DESTDIR/conf/conf.d/gpufleet" <<'END'
gpufleet_pin() (
    read -r words </proc/cmdline
    case " $words " in *" gpufleet.pins=off "*) exit 0 ;; esac
    cd "/sys/bus/pci/devices/$1" && read -r vendor <vendor && read -r device <device &&
        [ "${{vendor#0x}}:${{device#0x}}" = "$2" ] || {{ echo "gpufleet: found no $2 at $1" >&2; exit 0; }}
    echo "$3" >driver_override
    # A driver built into the kernel, as for a card's USB function, is there already. Nothing uses it yet.
    [ ! -e driver ] || echo "$1" >driver/unbind
)
{pins}\
END
"""


@dataclass(frozen=True)
class Edit:
    path: Path
    # Empty text stands for an absent file.
    before: str
    after: str
    # This boot image is built from the file.
    image: str | None
    mode: int

    def apply(self) -> None:
        if self.after:
            _files.write(self.path, self.after, self.mode)
        else:
            _files.remove(self.path)


def plan_edits(root: Path, loader: str | None, old: Record, new: Record) -> list[Edit]:
    if new.drivers and not (root / _HOOK).parent.is_dir():
        raise Refused("a binding that lasts needs initramfs-tools, which this host does not have")
    pins = "".join(
        f"gpufleet_pin {address} {new.pci_ids[address]} {driver}\n" for address, driver in new.drivers.items()
    )
    hook = _HOOK_TEXT.format(header=_HEADER, pins=pins) if pins else ""
    modules = f"{_HEADER}{VFIO}\n" if VFIO in new.drivers.values() else ""
    for_grub = "" if loader == boot.SYSTEMD_BOOT else " ".join(new.parameters)
    drop_in = f'{_HEADER}GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT {for_grub}"\n' if for_grub else ""
    edits = [
        _edit(root / _HOOK, hook, INITRAMFS, 0o755),
        _edit(root / _MODULES, modules, None),
        _edit(root / boot.GRUB_DROP_IN, drop_in, LOADER),
    ]
    if loader == boot.SYSTEMD_BOOT:
        path = root / boot.KERNEL_CMDLINE
        edits.append(_edit(path, _with_parameters(_text(path), old.parameters, new.parameters), LOADER))
    return [edit for edit in edits if edit.before != edit.after]


def rebuild(image: str, loader: str | None) -> None:
    if image == INITRAMFS:
        run(["update-initramfs", "-u", "-k", "all"])
    elif loader == boot.GRUB:
        run(["update-grub"])
    else:
        run(["proxmox-boot-tool", "refresh"])


def _with_parameters(text: str, old: list[str], new: list[str]) -> str:
    line, newline, rest = text.partition("\n")
    if old != new:
        line = cmdline.remove(line, old)
    added = cmdline.missing(cmdline.split(line), new)
    if added and not cmdline.values(cmdline.split(line), "root"):
        raise Refused(f"the first line of /{boot.KERNEL_CMDLINE} has no root=, so the host could not boot from it")
    return cmdline.add(line, added) + newline + rest


def _edit(path: Path, after: str, image: str | None, mode: int = 0o644) -> Edit:
    return Edit(path, _text(path), after, image, mode)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8") if path.exists() else ""
