#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_runtime
short_description: Build an immutable Python environment with SGLang
version_added: 0.1.0
author: gpufleet.inference contributors (@gpufleet)
description:
  - Builds one environment for each version and set of packages under C(/opt/gpufleet/runtimes), with uv, and never
    changes its packages afterwards. Uses the host's uv if that is recent, or installs one from the same source.
  - Adds a CUDA toolkit from NVIDIA's wheels, unless the host has one that suits the runtime's torch.
  - M(gpufleet.inference.sglang_service) builds what it needs by itself. Use this module to build ahead of a rollout,
    for example to validate an upgrade in check mode. The runtime last asked for here is kept even while unused.
extends_documentation_fragment: gpufleet.inference._attributes
options:
  version: {description: The SGLang release. V(1.0.1) if left out., type: raw}
  state:
    description: V(absent) is refused while a server, a rollback or another host that shares it needs the runtime.
    type: str
    choices: [present, absent]
    default: present
  prune: {description: Remove the other runtimes that no revision or process needs., type: bool, default: true}
  packages: {description: "Further requirements, one each.", type: list, elements: str}
  overrides:
    description: Requirements that replace SGLang's own for the same packages, such as a pin that the index lacks.
    type: list
    elements: str
    version_added: 0.2.0
  excludes: {description: Names of dependencies to leave out., type: list, elements: str, version_added: 0.2.0}
  python_version:
    description: The Python to use, in quotes, such as V(3.12). If left out, the host's if it is 3.11 to 3.13.
    type: raw
    version_added: 0.2.0
  no_deps: {description: "Install only SGLang and O(packages), as from a lock file.", type: bool}
  index_url: {description: "The package index, instead of uv's default.", type: str}
  extra_index_urls: {description: Indexes that are asked before that one., type: list, elements: str}
  wheelhouse: {description: A folder of wheels on the host. No index is used., type: path}
  git: {description: "A repository to install SGLang from, instead of O(version).", type: str}
  git_revision: {description: Its commit or tag. A branch stays at the commit first built., type: raw}
  git_subdirectory: {description: The package's folder in the repository. V(python) if left out., type: str}
  system_packages:
    description:
      - Debian packages to install first, where missing.
      - If left out, C(g++), C(python3-dev), C(python3-venv), C(libnuma1), C(numactl) and C(ninja-build).
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Build SGLang 1.0.1 without a network
  gpufleet.inference.sglang_runtime:
    version: 1.0.1
    wheelhouse: /srv/wheels
"""

RETURN = r"""
name: {description: "The runtime's name, which follows from its version and packages.", returned: success, type: str}
python: {description: Its interpreter., returned: success, type: str}
removed: {description: The names of the runtimes that were removed., returned: success, type: list, elements: str}
"""

from ..module_utils._module import QuietModule
from ..module_utils._operations import runtime
from ..module_utils._runtime import recipe


def main() -> None:
    module = QuietModule(
        argument_spec={
            **recipe.OPTIONS,
            "version": {"type": "raw"},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "prune": {"type": "bool", "default": True},
        },
        supports_check_mode=True,
    )
    module.answer(lambda report: runtime.answer(module.params, report, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
