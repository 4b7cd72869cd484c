# SPDX-License-Identifier: GPL-3.0-or-later
"""A server's unit runs this script, which keeps other hosts away from all its ports but one."""

from __future__ import annotations

NEW = "tcp flags & (syn | ack) == syn"
# In a container, older kernels count a cgroup's level from the node's root, so every level is tried.
LEVELS = range(1, 9)

SCRIPT = f"""\
# Written by gpufleet.inference. Given a table and a PID, it lets other hosts reach that server on its --port alone.
# Given only the table, it undoes that. The port is read from the process, since the unit may have been edited.
PATH=/usr/sbin:/usr/bin:/sbin:/bin
{{
    echo "add table inet $1; delete table inet $1"
    [ -n "$2" ] || exit
    port=$(tr '\\0=' '\\n\\n' </proc/"$2"/cmdline | sed -n '/^--port$/{{n;p}}' | tail -n 1)
    group=$(sed -n 's|^0::/||p' /proc/"$2"/cgroup)
    echo "add table inet $1; add chain inet $1 inner {{ type filter hook input priority -10; }}"
    for level in {" ".join(map(str, LEVELS))}; do
        printf '%s\\n' "add rule inet $1 inner iif != lo {NEW} tcp dport != ${{port:-30000}} \\
            socket cgroupv2 level $level \\"$group\\" drop"
    done
}} | nft --file -
"""
