# SPDX-License-Identifier: GPL-3.0-or-later
"""Calls lab_faults from inside real SGLang's Llama, which is patched as it is imported."""

from __future__ import annotations

import functools
import importlib.machinery
import os
import sys

import lab_faults


class _Finder:
    @staticmethod
    def find_spec(name, path=None, _target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name == "sglang.srt.models.llama" else None
        if spec:
            execute = spec.loader.exec_module

            def execute_and_patch(module):
                execute(module)
                _precede(module.LlamaForCausalLM, "load_weights", lambda *_args: lab_faults.while_loading())
                _precede(module.LlamaForCausalLM, "forward", lambda ids, *_args: lab_faults.before_forward(len(ids)))
                if "LAB_UNPINNED" in os.environ:
                    _ignore_pinning(module.torch)

            spec.loader.exec_module = execute_and_patch
        return spec


def _precede(model, name, hook):
    method = getattr(model, name)

    @functools.wraps(method)
    def hooked(self, *args, **kwargs):
        hook(*args)
        return method(self, *args, **kwargs)

    setattr(model, name, hooked)


def _ignore_pinning(torch):
    """SGLang's LoRA asks for pinned memory, which a CPU-only torch lacks."""
    torch.Tensor.pin_memory = lambda tensor: tensor
    for name in ("tensor", "zeros"):
        setattr(torch, name, _unpinned(getattr(torch, name)))


def _unpinned(create):
    return lambda *args, **kwargs: create(*args, **kwargs | {"pin_memory": False})


def install():
    sys.meta_path.insert(0, _Finder)
