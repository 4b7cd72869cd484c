# SPDX-License-Identifier: GPL-3.0-or-later
"""Containers with real systemd and sshd on a private network, for trying and testing the collection."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

from . import cgroups, network, share, stand_in_sources, tiny_models
from .hosts import DEMO_HOST, Host, all_hosts
from .images import SYSTEMS, image, unpacked
from .layout import BUILD, CHECKOUT, SOCKETS, SOURCE, SSH_CONFIG, STATE
from .processes import LabError


def up() -> None:
    """start the host of inventories/lab"""
    _prepare()
    host = Host(DEMO_HOST)
    print(f"{host.name} is up at {(host.boot() if host.folder.exists() else host.create()).address}")


def fixtures() -> None:
    """build what the tests need: Debian 13, both SGLang versions, the tiny models, the stand-in engine"""
    _prepare()
    image("debian13")
    share.download_wheels("0.5.23")
    share.download_gateway()
    tiny_models.write_models(share.MODELS)
    stand_in_sources.publish()


def templates() -> None:
    """build the bare systems, and unpack Debian's libcuda"""
    network.up()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(image, [name for name, system in SYSTEMS.items() if system.bare]))
    unpacked("libcuda1")


def run(command: list[str]) -> None:
    """run a command where the hosts are reachable"""
    network.up()
    os.environ.update(
        PATH=f"{BUILD}/venv/bin:{os.environ['PATH']}",
        ANSIBLE_HOME=str(STATE / "ansible"),
        ANSIBLE_COLLECTIONS_PATH=str(CHECKOUT / ".collections"),
        ANSIBLE_SSH_COMMON_ARGS=shlex.join(["-F", str(SSH_CONFIG), "-o", f"ControlPath={SOCKETS}/ssh-%h"]),
        GPUFLEET_LAB=str(SOURCE),
        HYPOTHESIS_STORAGE_DIRECTORY=str(STATE / "hypothesis"),
        MOLECULE_COMMAND_BORDERS="false",
        MOLECULE_EPHEMERAL_DIRECTORY=str(STATE / "molecule" / str(os.getpid())),
    )
    os.environ.setdefault("ANSIBLE_CONFIG", str(CHECKOUT / "ansible.cfg"))
    os.execvp(network.ENTER[0], [*network.ENTER, *command])


def create(name: str, system: str, own_runtimes: bool) -> None:
    """boot a fresh host, in place of any other of that name, and print its address"""
    network.up()
    print(Host(name).create(system, own_runtimes).address)


def boot(name: str) -> None:
    """start a host again, with its disk as it was left"""
    network.up()
    Host(name).boot()


def kill(name: str) -> None:
    """cut a host's power"""
    Host(name).kill()


def remove(name: str) -> None:
    """stop a host and delete its disk"""
    Host(name).remove()


def ssh(name: str, command: list[str]) -> None:
    """open a shell on a host, or run a command there"""
    argv = Host(name).ssh(*command)
    os.execvp(argv[0], argv)


def status() -> None:
    """list the hosts"""
    for host in all_hosts():
        print(f"{host.name:20}{host.address:14}{'running' if host.running else 'stopped'}")


def down() -> None:
    """stop every host and remove the network; disks and downloads stay"""
    for host in all_hosts():
        host.kill()
    cgroups.remove_all()
    network.down()


def destroy() -> None:
    """stop the lab and delete all its files"""
    down()
    shutil.rmtree(STATE)


def _prepare() -> None:
    network.up()
    share.copy_shim()
    with ThreadPoolExecutor(1) as pool:
        root = pool.submit(image, "debian12")
        share.download_wheels("1.0.1")
        root.result()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tests/lab/lab", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for action in (up, fixtures, templates, run, create, boot, kill, remove, ssh, status, down, destroy):
        command = commands.add_parser(action.__name__, help=action.__doc__)
        command.set_defaults(action=action)
        if action in (create, boot, kill, remove, ssh):
            command.add_argument("name")
        if action in (run, ssh):
            command.add_argument("command", nargs=argparse.REMAINDER)
        if action is create:
            command.add_argument("--system", choices=SYSTEMS, default="debian12")
            command.add_argument("--own-runtimes", action="store_true", help="do not share /opt/gpufleet")
    return parser


def main() -> None:
    arguments = vars(_parser().parse_args())
    os.umask(0o022)
    try:
        arguments.pop("action")(**arguments)
    except LabError as error:
        sys.exit(f"lab: {error}")


if __name__ == "__main__":
    main()
