# SPDX-License-Identifier: GPL-3.0-or-later
"""Pack what the GPU benchmark needs on a machine that has Python with PyTorch for CUDA, but no network or systemd."""

from __future__ import annotations

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from lab import network
from lab.images import image
from lab.layout import BUILD, SOURCE
from lab.processes import run

from .layout import BUNDLE

_ENGINE = ["sglang==1.0.1"]
_FLASHINFER = ["flashinfer-python==0.7.7", "nvidia-ml-py", "portalocker", "tabulate"]
_CONTROLLER = ["ansible-core~=2.19.0", "resolvelib<2"]
# These come with PyTorch, and must be the releases that it was built with.
_THE_MACHINES_OWN = ("torch", "torchvision", "triton")
# What a dense text model on one GPU never reads.
_UNUSED = (
    "bin",
    "ansible_test",
    "sglang/multimodal_gen",
    "sglang/test",
    "sglang/**/*.so",
    "flashinfer/data/csrc/cake_*",
    "flashinfer/data/cccl/python",
    "flashinfer/**/*.cubin",
    "flashinfer/[a-ce-z]*/**/*.cu",
    "transformers/models/*/modular_*.py",
)
_SYSTEMD = (
    "usr/lib/systemd/systemd",
    "usr/lib/systemd/systemd-journald",
    *(f"usr/bin/{name}" for name in ("systemctl", "journalctl", "systemd-run", "systemd-analyze")),
)
_PART_OF_GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so")


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower().replace("_", "-")


def _add_packages(site: Path, python_version: str, present: list[str], *, flashinfer: bool) -> None:
    wanted = [*_ENGINE, *_CONTROLLER, *(SOURCE / "requirements/common.txt").read_text().split()]
    wanted += _FLASHINFER if flashinfer else []
    there = {line.lower().replace("_", "-") for line in (*present, *_THE_MACHINES_OWN)}
    needed = [line for line in wanted if not {line, _name(line)} & there]
    target = [f"--python={sys.executable}", f"--python-version={python_version}", f"--target={site}"]
    run(BUILD / "uv/bin/uv", "pip", "install", "--no-deps", "--only-binary=:all:", *target, *needed)
    for path in [path for pattern in _UNUSED for path in site.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _add_systemd(folder: Path) -> None:
    """Debian 12's, which runs on any later glibc."""
    network.up()
    root = image("debian12")
    listing = run("chroot", root, "ldd", *(f"/{path}" for path in _SYSTEMD))
    libraries = {re.sub(r"^/(usr/)?", "usr/", path) for path in re.findall(r"=> (/\S+)", listing)}
    for path in (*_SYSTEMD, *(each for each in libraries if not _PART_OF_GLIBC.search(each))):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(root / path, folder / path)


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-gpu-bundle BUNDLE=...", description=__doc__)
    parser.add_argument("--python-version", default="3.12", help="that of the machine's PyTorch")
    parser.add_argument(
        "--present",
        type=Path,
        help="the machine's `pip freeze`, to leave those out; a bare name stands for any release",
    )
    parser.add_argument("--no-flashinfer", action="store_true", help="for a machine without a CUDA toolkit")
    arguments = parser.parse_args()
    present = arguments.present.read_text().split() if arguments.present else []
    BUNDLE.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUNDLE.parent) as name:
        folder = Path(name)
        _add_packages(folder / "site", arguments.python_version, present, flashinfer=not arguments.no_flashinfer)
        _add_systemd(folder / "systemd")
        (folder / "python-version").write_text(arguments.python_version)
        options = ["--use-compress-program=xz -9 -T2", "--sort=name", "--owner=0", "--group=0", "--mode=a+rX"]
        run("tar", *options, "--hard-dereference", "-cf", BUNDLE, "-C", folder, ".")
    print(f"Wrote {BUNDLE}, {BUNDLE.stat().st_size / 1e6:.0f} MB. Copy this checkout and that file to the machine.")


if __name__ == "__main__":
    main()
