# SPDX-License-Identifier: GPL-3.0-or-later
"""Work inside a container through `pct exec`, since it may have neither ssh nor Python yet."""

from __future__ import annotations

from .node import Container
from .request import DRIVER_MOUNT

_PRELUDE = """\
export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C DEBIAN_FRONTEND=noninteractive
umask 022
# `pct start` returns before the container's systemd listens.
tries=0
until [ -S /run/systemd/private ]; do
    [ $((tries += 1)) -le 120 ] || { echo "systemd is not running in the container" >&2; exit 1; }
    sleep 1
done
"""

_PREPARE = """\
mode=$1 driver=$2
todo() { echo "step $1"; [ "$mode" = apply ]; }
put() {
    if [ "$(cat "$1" 2>/dev/null)" != "$2" ] && todo "write $1"; then
        printf '%s\\n' "$2" >"$1"
        reload=yes
    fi
}

packages=
command -v python3 >/dev/null || packages=' python3'
command -v sshd >/dev/null || packages="$packages openssh-server"
if [ -n "$packages" ] && todo "install$packages"; then
    # The network may still be coming up.
    for try in 1 2 3 4 5 6; do apt-get -qq --error-on=any update >&2 && break; sleep 5; done
    apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends $packages >&2 </dev/null
fi

keys=/root/.ssh/authorized_keys
while read -r key; do
    material=$(printf '%s\\n' "$key" | grep -o 'AAAA[^ ]*' | head -n 1)
    if ! grep -v '^ *#' "$keys" 2>/dev/null | grep -qF "$material" && todo "authorize an ssh key"; then
        (umask 077; mkdir -p /root/.ssh; printf '\\n%s\\n' "$key" >>"$keys")
    fi
done
if ! systemctl -q is-enabled ssh.socket ssh.service 2>/dev/null && todo "enable ssh"; then
    systemctl -q enable --now ssh.service
fi

put /etc/ld.so.conf.d/000-gpufleet-driver.conf "$driver/lib"
put /etc/systemd/system/gpufleet-driver.service "[Unit]
Description=Register the node's NVIDIA libraries
DefaultDependencies=no
After=local-fs.target
Before=sysinit.target

[Service]
Type=oneshot
ExecStart=/sbin/ldconfig -X

[Install]
WantedBy=sysinit.target"
if [ ! -L /etc/systemd/system/sysinit.target.wants/gpufleet-driver.service ] && todo "enable gpufleet-driver"; then
    systemctl -q enable gpufleet-driver.service
    reload=yes
fi
[ -z "$reload" ] || ldconfig -X
if [ ! -L /usr/local/bin/nvidia-smi ] && [ ! -e /usr/local/bin/nvidia-smi ] && todo "link nvidia-smi"; then
    ln -s "$driver/bin/nvidia-smi" /usr/local/bin/nvidia-smi
fi

for library in /usr/lib/*/libcuda.so.*.* /usr/lib/*/libnvidia-ml.so.*.*; do
    [ ! -e "$library" ] || echo "library $library"
done
for file in /etc/ssh/ssh_host_*_key.pub; do
    [ ! -e "$file" ] || echo "host-key $(cut -d' ' -f1,2 "$file")"
done
for address in $(hostname -I 2>/dev/null); do
    echo "address $address"
done
systemctl list-units --plain --no-legend --type=service --state=active,activating 'sglang*' | sed 's/^ */service /'
"""


class Inside:
    """This holds what the script has reported. For a container that is not running, every list is empty."""

    def __init__(self, output: str = "") -> None:
        def lines(kind: str) -> list[str]:
            return [line.partition(" ")[2] for line in output.splitlines() if line.startswith(f"{kind} ")]

        self.steps = lines("step")
        self.own_libraries = lines("library")
        self.host_keys = lines("host-key")
        self.addresses = lines("address")
        self.services = [line.split()[0] for line in lines("service")]


def prepare(container: Container, ssh_keys: list[str], *, apply: bool) -> Inside:
    """Give the container Python, ssh and the node's driver libraries, or only say what that would take."""
    keys = "".join(f"{key.strip()}\n" for key in ssh_keys)
    return Inside(container.shell(_PRELUDE + _PREPARE, "apply" if apply else "check", DRIVER_MOUNT.path, stdin=keys))


def start_services(container: Container, services: list[str]) -> None:
    """Bring back what ran before a restart, even if it is not enabled, and fail if it does not start."""
    if services:
        container.shell(_PRELUDE + 'systemctl start -- "$@"', *services)
