# SPDX-License-Identifier: GPL-3.0-or-later
"""This runs in the service's interpreter, as its user, and prints what CUDA would find there."""

from __future__ import annotations

import ctypes
import importlib.util
import json
import os
import runpy
import shutil
import sys
from typing import Any

_COMPUTE_CAPABILITY_MAJOR = 75


def _torch_cuda() -> str | None:
    spec = importlib.util.find_spec("torch")
    version = os.path.join(os.path.dirname(spec.origin), "version.py") if spec and spec.origin else ""
    return runpy.run_path(version).get("cuda") if os.path.isfile(version) else None


def _driver() -> dict[str, Any]:
    """nvidia-smi can work where this cannot, as without /dev/nvidia-uvm. It takes no GPU memory."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return {"load_error": str(error)}
    version = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    status, generation = library.cuInit(0), ctypes.c_int()
    if not status:
        library.cuDeviceGetAttribute(ctypes.byref(generation), _COMPUTE_CAPABILITY_MAJOR, 0)
    return {"driver_cuda": version.value, "status": status, "generation": generation.value}


def _toolkit() -> str:
    """Look where FlashInfer and DeepGEMM look, which is never in NVIDIA's wheels."""
    nvcc = shutil.which("nvcc")
    found = os.path.dirname(os.path.dirname(nvcc)) if nvcc else "/usr/local/cuda"
    return os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or found


def main() -> None:
    toolkit = _toolkit()
    packages = ("flashinfer", "flashinfer_jit_cache", "deep_gemm")
    facts = {
        "torch_cuda": _torch_cuda(),
        "toolkit": toolkit,
        "has_nvcc": os.access(os.path.join(toolkit, "bin/nvcc"), os.X_OK),
        "has_ninja": bool(shutil.which("ninja")),
        "packages": [name for name in packages if importlib.util.find_spec(name)],
        **_driver(),
    }
    json.dump(facts, sys.stdout)


if __name__ == "__main__":
    main()
