# SPDX-License-Identifier: GPL-3.0-or-later
"""What every host finds under /lab: wheels of SGLang for the CPU, the shim and the test models."""

from __future__ import annotations

import hashlib
import platform
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .layout import BUILD, SHARE, SOURCE, STATE, lock
from .processes import LabError, run

WHEELS = SHARE / "wheels"
MODELS = SHARE / "models"
_PYTHON, _GLIBC_MINOR = "3.11", 36  # Debian 12's
_GATEWAY = "smg==1.13.0"
_PARALLEL_DOWNLOADS = 4


def copy_shim() -> None:
    """A copy, because the checkout's own modes may shut out a service's user."""
    (SHARE / "shim").mkdir(parents=True, exist_ok=True)
    for source in (SOURCE / "shim").glob("*.py"):
        shutil.copyfile(source, SHARE / "shim" / source.name)


def download_wheels(version: str) -> None:
    lists = [SOURCE / "requirements/common.txt", *SOURCE.glob(f"requirements/extra-{version}.txt")]
    requirements = [f"sglang=={version}", "uv", *(line for path in lists for line in path.read_text().split())]

    def download() -> None:
        print(f"Downloading SGLang {version} and its dependencies", flush=True)
        (torch,) = (line for line in requirements if line.startswith("torch=="))
        others = [line for line in requirements if line != torch]
        with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
            batches = pool.map(_pip_download, (others[i::_PARALLEL_DOWNLOADS] for i in range(_PARALLEL_DOWNLOADS)))
            _download_cpu_torch(torch)
            list(batches)

    once(f"wheels-{version}", lists, download)


def download_gateway() -> None:
    """With its dependencies, in a folder of its own."""

    def download() -> None:
        print("Downloading the SMG gateway", flush=True)
        _pip_download([_GATEWAY, "uv"], SHARE / "gateway", dependencies=True)

    once(_GATEWAY, [], download)


def once(name: str, sources: Iterable[Path], build: Callable[[], None]) -> None:
    """Call `build` unless it has already succeeded with these sources."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    stamp = STATE / f"{name}.done"
    with lock(name):
        if not stamp.exists() or stamp.read_text() != digest:
            build()
            stamp.write_text(digest)


def _download_cpu_torch(requirement: str) -> None:
    """The default index has only the CUDA build. Prefer a CPU wheel that pip's own find-links offer."""
    try:
        _pip_download(["--no-index", f"{requirement}+cpu"])
    except LabError:
        install_as_wheel(["--torch-backend=cpu", requirement])


def install_as_wheel(arguments: list[str], folder: Path = WHEELS) -> None:
    """uv knows where PyTorch keeps its CPU builds, but can only install, not download."""
    with tempfile.TemporaryDirectory(dir=STATE) as tree:
        target = ["--no-deps", "--no-cache", f"--python-version={_PYTHON}", f"--target={tree}"]
        run(BUILD / "uv/bin/uv", "pip", "install", f"--python={sys.executable}", *target, *arguments)
        (record,) = Path(tree).glob("*.dist-info")
        tag = re.findall(r"^Tag: (.+)$", (record / "WHEEL").read_text(), re.MULTILINE)[-1]
        with zipfile.ZipFile(folder / f"{record.stem}-{tag}.whl", "w", strict_timestamps=False) as wheel:
            for path in Path(tree).glob("[!.]*/**/*"):
                wheel.write(path, path.relative_to(tree))


def _pip_download(arguments: list[str], folder: Path = WHEELS, dependencies: bool = False) -> None:
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(_GLIBC_MINOR, 4, -1))]
    target = ["--python-version", _PYTHON, *(f"--platform={tag}_{platform.machine()}" for tag in tags)]
    options = [
        "--quiet",
        "--no-cache-dir",
        "--only-binary=:all:",
        "--dest",
        folder,
        *([] if dependencies else ["--no-deps"]),
    ]
    run(BUILD / "uv/bin/python", "-m", "pip", "download", *options, *target, *arguments)
