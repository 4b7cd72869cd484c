# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs on the host, in SGLang's runtime: spoil.py WAY MODEL FOLDER writes a damaged copy, or a LoRA adapter."""

from __future__ import annotations

import json
import shutil
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file


def noise(tensors):
    for name, tensor in tensors.items():
        if "proj" in name:
            tensor += torch.randn_like(tensor) * tensor.std() * 0.25


def hole(tensors):
    """A stretch of the file is zeros, as after a download that was cut and resumed wrongly."""
    for name, tensor in tensors.items():
        if ".layers.11." in name:
            tensor.zero_()


def swap(tensors):
    """A conversion has mixed two projections up."""
    for layer in range(20, 30):
        gate, up = (f"model.layers.{layer}.mlp.{name}_proj.weight" for name in ("gate", "up"))
        tensors[gate], tensors[up] = tensors[up], tensors[gate]


def adapter(tensors, folder):
    lora = {}
    for name, tensor in tensors.items():
        if name.endswith("o_proj.weight"):
            stem = f"base_model.model.{name.removesuffix('.weight')}"
            lora[f"{stem}.lora_A.weight"] = torch.randn(4, tensor.shape[1]) * 0.01
            lora[f"{stem}.lora_B.weight"] = torch.randn(tensor.shape[0], 4) * 0.01
    folder.mkdir()
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 4, "target_modules": ["o_proj"], "task_type": "CAUSAL_LM"}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    save_file(lora, folder / "adapter_model.safetensors")


def main(way, model, folder):
    torch.manual_seed(0)
    tensors = load_file(Path(model, "model.safetensors"))
    if way == "adapter":
        adapter(tensors, Path(folder))
    else:
        shutil.copytree(model, folder)
        {"noise": noise, "hole": hole, "swap": swap}[way](tensors)
        save_file(tensors, Path(folder, "model.safetensors"), {"format": "pt"})


if __name__ == "__main__":
    main(*sys.argv[1:])
