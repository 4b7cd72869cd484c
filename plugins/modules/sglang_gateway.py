#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_gateway
short_description: Run the SMG gateway under systemd
version_added: 0.1.0
author: gpufleet.inference contributors (@gpufleet)
description:
  - Installs the Python package C(smg) and runs it as C(gpufleet-gateway.service), under its own user.
  - Flags are checked by SMG's own parser first. If the gateway does not start, or no longer uses its workers, its
    previous settings are restored.
  - A change of version, address, key or flag restarts the gateway, and new connections wait meanwhile.
    Its workers are managed with M(gpufleet.inference.sglang_gateway_worker), without a restart. Needs root.
extends_documentation_fragment: gpufleet.inference._attributes
attributes:
  diff_mode: {support: full}
options:
  state:
    description: V(absent) removes the unit, its user, keys and list of workers.
    type: str
    choices: [present, absent]
    default: present
  version: {description: The SMG release., type: str, default: 1.13.0}
  host: {description: The address to listen on., type: str, default: 127.0.0.1}
  port: {description: The port for clients., type: int, default: 30080}
  api_key:
    description:
      - The key that clients must send. The gateway passes it on, so keyed workers must have the same.
      - An earlier key stays valid until half of each model's workers have the new one.
      - If left out, the gateway keeps the key that it has, unless O(allow_unauthenticated=true).
    type: raw
  admin_key: {description: The control plane's key. By default a random one is made and stays on the host., type: raw}
  allow_unauthenticated: {description: Allow listening beyond loopback without a key., type: bool, default: false}
  metrics_host: {description: The address of the Prometheus metrics., type: str, default: 127.0.0.1}
  metrics_port: {description: Their port., type: int, default: 29000}
  hold_seconds: {description: How long requests wait while their model's only worker changes., type: int, default: 900}
  args:
    description: Further flags of SMG. A switch takes a boolean, and a flag with several values a list.
    type: dict
    default: {}
  index_url: {description: The package index to install from., type: str}
  wheelhouse: {description: A folder of wheels on the host to use instead of any index., type: path}
"""

EXAMPLES = r"""
- name: Serve all models at one address
  gpufleet.inference.sglang_gateway:
    host: 0.0.0.0
    api_key: "{{ vault_sglang_key }}"
    args:
      policy: round_robin
"""

RETURN = r"""
url: {description: The gateway's address as seen from its host., returned: when O(state=present), type: str}
restarted: {description: Whether it was started or restarted., returned: when O(state=present), type: bool}
"""

from ..module_utils._gateway import install
from ..module_utils._module import QuietModule


def main() -> None:
    module = QuietModule(
        argument_spec={
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "version": {"type": "str", "default": "1.13.0"},
            "host": {"type": "str", "default": "127.0.0.1"},
            "port": {"type": "int", "default": 30080},
            "api_key": {"type": "raw", "no_log": True},
            "admin_key": {"type": "raw", "no_log": True},
            "allow_unauthenticated": {"type": "bool", "default": False},
            "metrics_host": {"type": "str", "default": "127.0.0.1"},
            "metrics_port": {"type": "int", "default": 29000},
            "hold_seconds": {"type": "int", "default": 900},
            "args": {"type": "dict", "default": {}},
            "index_url": {"type": "str"},
            "wheelhouse": {"type": "path"},
        },
        supports_check_mode=True,
    )
    module.answer(lambda report: install.converge(module.params, report, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
