# SPDX-License-Identifier: GPL-3.0-or-later
"""A server compiles its kernels with the host's CUDA toolkit if that suits, or else with the runtime's own."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from .. import _files, _paths
from .._errors import Failure
from .._gpu.nvidia import library_path
from .._report import Report
from .recipe import RUNTIMES, Recipe
from .uv import Uv

_USUAL = Path("/usr/local/cuda")
_VARIABLES = ("CUDA_HOME", "CUDA_PATH")
# NVIDIA's wheels for earlier releases have no nvcc.
_FIRST_IN_WHEELS = (13, 0)
# These are the compiler and each library whose headers the kernels or torch's own headers include.
_PARTS = "nvcc,crt,nvvm,cccl,cudart,cuobjdump,cublas,cufile,curand,cusolver,cusparse,nvjitlink,nvrtc,nvtx"
_NEEDED = ("bin/nvcc", "include/cuda_runtime.h", "include/curand.h", "lib64/libcudart.so")

Version = tuple[int, ...]


def ensure(recipe: Recipe, report: Report) -> bool:
    """Install a toolkit if one is due, and tell if it was. Whether a server can do without is judged elsewhere."""
    if not _cuda_of(recipe.folder):
        return False
    with _files.locked(_paths.SOFTWARE):
        due = is_due(recipe)
        try:
            if due:
                _install(recipe, report)
        except Failure as failure:
            report.warn(f"the runtime {recipe.name} could not get its CUDA toolkit: {failure}")
            return False
        _link_driver(_own(recipe.folder))
    return due


def is_due(recipe: Recipe) -> bool:
    wanted = _cuda_of(recipe.folder)
    return wanted >= _FIRST_IN_WHEELS and not _own(recipe.folder).exists() and not _suitable_on_host(wanted)


def environment(python: str, given: Mapping[str, str]) -> dict[str, str]:
    """Point FlashInfer, DeepGEMM and SGLang's compiler calls to the toolkit, unless the operator has chosen one."""
    chosen = next((Path(given[name]) for name in _VARIABLES if name in given), None)
    runtime, ours = Path(python).parent.parent, None
    if not chosen and runtime.parent == RUNTIMES and (wanted := _cuda_of(runtime)):
        ours = _own(runtime) if _own(runtime).exists() else _suitable_on_host(wanted)
    # The linker looks for libcuda neither in ld.so.conf nor, unless told, among the toolkit's stubs.
    stubs = (chosen or ours or _USUAL) / "lib64/stubs"
    return {**({"CUDA_HOME": str(ours)} if ours else {}), **({"LIBRARY_PATH": str(stubs)} if stubs.is_dir() else {})}


def _own(runtime: Path) -> Path:
    """Return the link to the runtime's own toolkit. It appears last, so an interrupted installation has none.

    The toolkit lies beside the packages, since SGLang's dependencies bring a compiler that need not match their
    headers, and so that a runtime in use can gain one without a file of its servers changing.
    """
    return runtime / "cuda"


def _cuda_of(runtime: Path) -> Version:
    """Return the CUDA release that the runtime's torch was built for, or nothing if it has none."""
    files = runtime.glob(f"lib/{(runtime / 'bin/python').resolve().name}/site-packages/torch/version.py")
    found = re.search(r"^cuda\b.*= '(\d+)\.(\d+)", "".join(file.read_text("utf-8") for file in files), re.MULTILINE)
    return tuple(map(int, found.groups())) if found else ()


def _suitable_on_host(wanted: Version) -> Path | None:
    nvcc = shutil.which("nvcc", path=_paths.SYSTEM_PATH)
    homes = [_USUAL, *sorted(_USUAL.parent.glob("cuda-*")), *([Path(nvcc).resolve().parents[1]] if nvcc else [])]
    return next((home for home in homes if wanted <= _release_of(home) < (wanted[0] + 1,)), None)


def _release_of(home: Path) -> Version:
    """Return the toolkit's release, or nothing if it lacks a file that a build needs."""
    if not all((home / name).exists() for name in (*_NEEDED, "include/cuda.h")):
        return ()
    found = re.search(r"#define CUDA_VERSION (\d+)", (home / "include/cuda.h").read_text("utf-8", "replace"))
    return divmod(int(found[1]) // 10, 100) if found else ()


def _install(recipe: Recipe, report: Report) -> None:
    wanted, wheels = _cuda_of(recipe.folder), recipe.folder / "cuda-wheels"
    # With the very release that torch has pinned, the libraries are hard links to torch's and take no space.
    pinned = next(recipe.folder.glob("lib/*/site-packages/cuda_toolkit-*.dist-info"), None)
    release = pinned.stem.partition("-")[2] if pinned else f"{wanted[0]}.{wanted[1]}.*"
    report.say(f"adding the CUDA toolkit {release}, since the host has none that suits")
    _files.remove(wheels)
    options = ["--target", str(wheels), "--only-binary", ":all:"]
    Uv(recipe, report).install([f"cuda-toolkit[{_PARTS}]=={release}"], options, "installing the toolkit")
    home = wheels / f"nvidia/cu{wanted[0]}"
    _lay_out_as_a_toolkit(home)
    if missing := [name for name in _NEEDED if not (home / name).exists()]:
        raise Failure(f"NVIDIA's wheels for CUDA {release} have no {missing[0]}")
    os.sync()
    _files.link(_own(recipe.folder), str(home.relative_to(recipe.folder)))


def _lay_out_as_a_toolkit(home: Path) -> None:
    """Add `lib64` and the plain names that linkers ask for. The wheels have only `lib` and versioned names."""
    (home / "lib/stubs").mkdir(parents=True, exist_ok=True)
    (home / "lib64").symlink_to("lib")
    for library in sorted(home.glob("lib/*.so.*")):
        plain = library.with_name(f"{library.name.partition('.so.')[0]}.so")
        if not plain.exists():
            plain.symlink_to(library.name)


def _link_driver(home: Path) -> None:
    """Link the driver as the libcuda stub that the wheels lack. It may have come or moved since their installation."""
    stub = home / "lib64/stubs/libcuda.so"
    if home.exists() and not stub.exists() and (driver := library_path("libcuda.so.1")):
        _files.link(stub, str(driver))
