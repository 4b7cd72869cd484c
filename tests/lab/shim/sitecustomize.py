# SPDX-License-Identifier: GPL-3.0-or-later
"""Lets unmodified SGLang import beside a CPU-only torch. For the lab alone; nothing here computes anything."""

from __future__ import annotations

import os
import sys
import types


class _AbsentKernels(types.ModuleType):
    """sgl_kernel has no published CPU build. Its names can be imported, but not called."""

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)

        def kernel(*_args, **_kwargs):
            raise NotImplementedError(f"the lab has no {self.__name__}.{name}")

        return kernel


for _module in (
    _AbsentKernels("sgl_kernel"),
    _AbsentKernels("sgl_kernel.kvcacheio"),
    types.ModuleType("torchvision._meta_registrations"),  # the real one needs torchvision's CUDA operators
):
    sys.modules[_module.__name__] = _module

if any(name.startswith("LAB_") for name in os.environ):
    import lab_injection

    lab_injection.install()
