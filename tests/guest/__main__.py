# SPDX-License-Identifier: GPL-3.0-or-later
"""The command line of the QEMU guest that stands in for a Proxmox node."""

from __future__ import annotations

import argparse
import os

from . import machine


def ssh(words: list[str]) -> None:
    """open a shell in the guest, or run a command there"""
    os.execvp("ssh", machine.ssh_command(*words))


def monitor(words: list[str]) -> None:
    """run a command of QEMU's monitor, such as savevm NAME or loadvm NAME"""
    print(machine.monitor(" ".join(words)), end="")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests/guest/guest", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for action in (machine.build, machine.up, machine.down, machine.destroy, ssh, monitor):
        command = commands.add_parser(action.__name__, help=action.__doc__)
        command.set_defaults(action=action)
        if action in (ssh, monitor):
            command.add_argument("words", nargs=argparse.REMAINDER)
    arguments = vars(parser.parse_args())
    os.umask(0o022)
    arguments.pop("action")(**arguments)


if __name__ == "__main__":
    main()
