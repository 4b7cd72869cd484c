#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: model_info
short_description: Describe a model and choose its SGLang parsers
version_added: 0.1.0
description:
  - Reads the config, the chat template and the headers of the shards. It reads no weights and uses no network.
  - Parsers are chosen by the markup in the chat template and by the architecture, never by the folder's name.
  - An incomplete model gives a warning and RV(complete=false). A folder without a config fails.
author: gpufleet.inference contributors (@gpufleet)
extends_documentation_fragment:
  - gpufleet.inference._attributes
options:
  path: {description: A folder or the Hugging Face id of a model cached on this host., type: path, required: true}
  revision: {description: "The branch, tag or commit of a Hugging Face id.", type: str, default: main}
  cache:
    description: The hub cache in which to find an id. By default C(/var/lib/gpufleet/models), then the remote user's.
    type: path
  python:
    description:
      - An interpreter whose SGLang names the parsers, which takes as long as importing it.
      - If left out, they are named as in SGLang 1.0.
    type: path
  args:
    description: The flags for which to estimate the KV pool, as in a service, such as C(tp-size) and C(kv-cache-dtype).
    type: dict
    default: {}
    version_added: 0.2.0
  gpu_memory:
    description: The GiB of each GPU for that estimate. By default that of this host's smallest.
    type: float
    version_added: 0.2.0
"""

EXAMPLES = r"""
- name: Read the model
  gpufleet.inference.model_info:
    path: /models/Kimi-K2.5
  register: kimi

- name: Show the choice and its reason
  ansible.builtin.debug:
    msg: "{{ kimi.tool_call_parser }}, because {{ kimi.tool_call_evidence }}"
"""

RETURN = r"""
folder: {description: The folder that was read., returned: success, type: str}
architecture:
  description: The first architecture in the config.
  returned: success
  type: str
  sample: KimiK25ForConditionalGeneration
model_type: {description: The config's model type., returned: success, type: str}
dtype: {description: The type of the weights that are not quantised., returned: success, type: str}
quantization: {description: The quantisation method or null., returned: success, type: str, sample: compressed-tensors}
quantization_bits: {description: "The fewest bits per quantised weight, or null.", returned: success, type: int}
context_length: {description: The longest sequence that the config states., returned: success, type: int}
layers: {description: Layers of the language model., returned: success, type: int}
hidden_size: {description: Width of the language model., returned: success, type: int}
vocab_size: {description: Tokens in the vocabulary., returned: success, type: int}
attention_heads: {description: Query heads per layer., returned: success, type: int}
kv_heads: {description: Key and value heads per layer., returned: success, type: int}
mla: {description: Whether the model uses multi-head latent attention., returned: success, type: bool}
mtp:
  description: Whether the weights hold layers for multi-token prediction, so that speculation needs no draft model.
  returned: success
  type: bool
kv_bytes_per_token:
  description: What a token takes in the KV pool of each GPU, or null where the config does not tell.
  returned: success
  type: int
  version_added: 0.2.0
kv_tokens:
  description: About how many tokens the KV pool will hold, or null without a GPU or O(gpu_memory).
  returned: success
  type: int
  version_added: 0.2.0
loaded_bytes:
  description: The least that the weights take on all GPUs together, after any quantisation at load.
  returned: success
  type: int
  version_added: 0.2.0
size_bytes: {description: The size of the weight files., returned: success, type: int}
shards: {description: How many weight files there should be., returned: success, type: int}
complete: {description: Whether every shard is whole and no file is a Git LFS pointer., returned: success, type: bool}
problems: {description: What is wrong with each incomplete file., returned: success, type: list, elements: str}
reasoning_parser:
  description: The value for C(--reasoning-parser), or null where none applies.
  returned: success
  type: str
  sample: kimi_k2
reasoning_evidence: {description: "Why that reasoning parser, or none.", returned: success, type: str}
tool_call_parser:
  description: The value for C(--tool-call-parser), or null where none applies.
  returned: success
  type: str
  sample: kimi_k2
tool_call_evidence: {description: "Why that tool-call parser, or none.", returned: success, type: str}
"""

from contextlib import closing
from dataclasses import asdict
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _values
from ..module_utils._host import nvidia
from ..module_utils._models.checkpoint import read_model
from ..module_utils._models.download import locate
from ..module_utils._models.parsers import choose_parsers
from ..module_utils._module import exit_with
from ..module_utils._sglang import fit, flags, pool
from ..module_utils._sglang.command import PARSERS
from ..module_utils._sglang.validation import Validation

PUBLIC = (
    *("folder", "architecture", "model_type", "dtype", "quantization", "quantization_bits", "context_length", "layers"),
    *("hidden_size", "vocab_size", "attention_heads", "kv_heads", "mla", "mtp", "size_bytes", "shards", "problems"),
)


def accepted_parsers(python: str | None) -> tuple[list[str], list[str]]:
    if not python:
        return [], []
    with closing(Validation(python)) as validation:
        grammar = validation.installation.grammar
    reasoning, tools = (grammar[flag].get("choices", []) for flag in PARSERS)
    return reasoning, tools


def describe(given: dict[str, Any]) -> dict[str, Any]:
    folder = locate(given["path"], given["revision"], given["cache"])
    model, read = read_model(folder), flags.first_reading(_values.flags(given["args"]))
    sizes = [int(given["gpu_memory"] * 2**30)] if given["gpu_memory"] else [gpu.total or 0 for gpu in nvidia.gpus()]
    return {
        **{name: getattr(model, name) for name in PUBLIC},
        **asdict(choose_parsers(folder, *accepted_parsers(given["python"]))),
        "complete": not model.problems,
        "loaded_bytes": pool.weight_bytes(model, read),
        "kv_bytes_per_token": pool.bytes_per_token(model, read),
        "kv_tokens": fit.kv_tokens(model, fit.draft_of(read), read, fit.Hardware(sizes, 0, 0)),
        "warnings": [f"{folder} is incomplete: {problem}" for problem in model.problems[:1]],
    }


def main() -> None:
    options: dict[str, dict[str, Any]] = {
        "path": {"type": "path", "required": True},
        "revision": {"type": "str", "default": "main"},
        "cache": {"type": "path"},
        "python": {"type": "path"},
        "args": {"type": "dict", "default": {}},
        "gpu_memory": {"type": "float"},
    }
    module = AnsibleModule(options, supports_check_mode=True)
    exit_with(module, lambda: describe(module.params))


if __name__ == "__main__":
    main()
