# SPDX-License-Identifier: GPL-3.0-or-later
"""Lets the bundle's SGLang start without its packages of compiled kernels, which are too large to bring along."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


def _borrow(tensor):
    """Prefill graphs keep views of their buffers that must not keep those alive."""
    import torch

    memory = tensor.untyped_storage()
    borrowed = torch._C._construct_storage_from_data_pointer(memory.data_ptr(), tensor.device, memory.nbytes())
    return tensor.new_empty(0).set_(borrowed, tensor.storage_offset(), tensor.shape, tensor.stride())


class _Kernels(ModuleType):
    """Any name can be imported from it, but only the two that a dense model needs can be called."""

    weak_ref_tensor = staticmethod(_borrow)
    is_arch_support_pdl = staticmethod(bool)

    def __getattr__(self, name):
        if name.startswith("__") or name == "scalar_type":
            raise AttributeError(name)

        def absent(*_args, **_kwargs):
            raise NotImplementedError(f"the bundle has no {self.__name__}.{name}")

        return absent


class _Declined:
    """An optional kernel that answers every question about itself with no."""

    def __call__(self, *_args, **_kwargs):
        return False

    def __getattr__(self, _name):
        return None


class _OptionalKernels(ModuleType):
    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return _Declined()


class _Importer:
    def find_spec(self, name, _path=None, _target=None):
        if name == "sgl_kernel.scalar_type":
            raise ImportError(name)
        absent = name.partition(".")[0] == "sgl_kernel" or name == "sglang.kernels.ops.gemm.cutedsl_dual_gemm"
        return ModuleSpec(name, self, is_package=True) if absent else None

    def create_module(self, spec):
        return (_Kernels if spec.name.startswith("sgl_kernel") else _OptionalKernels)(spec.name)

    def exec_module(self, _module):
        pass


sys.meta_path.insert(0, _Importer())
