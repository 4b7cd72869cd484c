#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later

from __future__ import annotations

DOCUMENTATION = r"""
module: model_download
short_description: Keep a verified Hugging Face model in a folder
version_added: 0.1.0
description:
  - Downloads with the Hugging Face CLI after checking the free space, about 20 GB at a time, and shows the progress.
    An interrupted run keeps every finished file.
  - Each file is compared with the hub's checksum once. It is read again only if its size or time changes, and fetched
    again if it is damaged. A run with nothing to do uses no network.
author: gpufleet.inference contributors (@gpufleet)
extends_documentation_fragment:
  - gpufleet.inference._attributes
attributes:
  check_mode: {support: full, details: "Does not ask the hub, so it checks neither the id nor the free space."}
options:
  id: {description: The model's Hugging Face id., type: str, required: true}
  revision:
    description: A commit, tag or branch. A branch stays at the commit that it had when it was first downloaded.
    type: raw
    default: main
  path:
    description: The store, which is a hub cache. Services that give their model as an id use the default one.
    type: path
    default: /var/lib/gpufleet/models
  name: {description: The link to the model in O(path). By default the part of O(id) after the slash., type: str}
  exclude:
    description: Patterns of files to leave out. PyTorch weights are also left out where there are safetensors.
    type: list
    elements: str
    default:
      ["onnx/*", "openvino/*", "original/*", "metal/*", "runs/*", "*.onnx", "*.gguf", "*.h5", "*.msgpack", "*.ot"]
  token: {description: A Hugging Face token. It reaches the CLI through its environment and is not stored., type: str}
  python:
    description: An interpreter that has C(huggingface_hub). By default one is set up in C(/opt/gpufleet/huggingface).
    type: path
seealso:
  - module: gpufleet.inference.model_info
"""

EXAMPLES = r"""
- name: Keep the model as /models/SmolLM2-135M-Instruct
  gpufleet.inference.model_download:
    id: HuggingFaceTB/SmolLM2-135M-Instruct
    revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
    path: /models
"""

RETURN = r"""
folder: {description: "The model's folder, for a service's C(model).", returned: success, type: str}
commit:
  description: The commit that it holds.
  returned: success, except in check mode before the first download
  type: str
size_bytes:
  description: The size of its files.
  returned: success, except in check mode before the first download
  type: int
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._models import download, store
from ..module_utils._module import exit_with


def main() -> None:
    options = {
        "id": {"type": "str", "required": True},
        "revision": {"type": "raw", "default": "main"},
        "path": {"type": "path", "default": str(download.SHARED_CACHE)},
        "name": {"type": "str"},
        "exclude": {"type": "list", "elements": "str", "default": list(download.UNUSED)},
        "token": {"type": "str", "no_log": True},
        "python": {"type": "path"},
    }
    module = AnsibleModule(options, supports_check_mode=True)
    exit_with(module, lambda: store.advance(module.params, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
