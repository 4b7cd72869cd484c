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

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._errors import Failure
from ..module_utils._models.checkpoint import read_model
from ..module_utils._models.download import locate
from ..module_utils._models.parsers import choose_parsers
from ..module_utils._sglang.command import PARSERS
from ..module_utils._sglang.validation import Validation

INTERNAL = ("target_hidden_size", "mtp_declared", "least_loaded_bytes")


def accepted_parsers(python: str | None) -> tuple[list[str], list[str]]:
    if not python:
        return [], []
    with closing(Validation(python)) as validation:
        grammar = validation.installation.grammar
    reasoning, tools = (grammar[flag].get("choices", []) for flag in PARSERS)
    return reasoning, tools


def main() -> None:
    options = {
        "path": {"type": "path", "required": True},
        "revision": {"type": "str", "default": "main"},
        "cache": {"type": "path"},
        "python": {"type": "path"},
    }
    module = AnsibleModule(options, supports_check_mode=True)
    try:
        folder = locate(module.params["path"], module.params["revision"], module.params["cache"])
        model = read_model(folder)
        parsers = choose_parsers(folder, *accepted_parsers(module.params["python"]))
    except (Failure, OSError) as error:
        module.fail_json(msg=str(error))
    if model.problems:
        module.warn(f"{folder} is incomplete: {model.problems[0]}")
    facts = {name: value for name, value in asdict(model).items() if name not in INTERNAL}
    module.exit_json(changed=False, complete=not model.problems, **facts, **asdict(parsers))


if __name__ == "__main__":
    main()
