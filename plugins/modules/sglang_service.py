#!/usr/bin/python
# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
module: sglang_service
short_description: Roll out SGLang servers under systemd, as one transaction
version_added: 0.1.0
author: gpufleet.inference contributors (@gpufleet)
description:
  - Compares services with what is running, validates a change with SGLang's own parser, warms the weights and starts
    the new server beside the old one, drains the old one, verifies the new one and commits it.
  - Any failure restores the last good revision. The work runs in a transient unit on the host, so it finishes even if
    Ansible does not.
  - Give one service by O(name) and the options beside it, or several in O(services). Needs root.
extends_documentation_fragment: gpufleet.inference._attributes
attributes:
  diff_mode: {support: full}
options:
  <<: &service
    name:
      description: Up to 25 letters, digits, dots, dashes and underscores. The unit is C(sglang-NAME.service).
      type: raw
    state:
      description:
        - V(started) if left out. V(stopped) also keeps it from starting at boot.
        - V(absent) removes its units, revisions, caches and own user.
      type: str
      choices: [started, stopped, restarted, absent]
    model:
      description: An absolute path, or a Hugging Face id, which is downloaded while the old server still serves.
      type: str
    model_revision:
      description: The Hugging Face commit, tag or branch. A branch stays at the commit first downloaded.
      type: raw
    version:
      description: The SGLang release. If left out, V(1.0.1) for a new service, and unchanged for a deployed one.
      type: raw
    python:
      description: Your own interpreter with SGLang installed, instead of a version. It is never modified.
      type: str
    runtime:
      description:
        - How the runtime is built. See M(gpufleet.inference.sglang_runtime).
        - Beside O(services), it holds the defaults for all of them.
      type: dict
      suboptions:
        packages: {description: Further requirements., type: list, elements: str}
        overrides: {description: Requirements that replace SGLang's own pins., type: list, elements: str}
        excludes: {description: Names of dependencies to leave out., type: list, elements: str}
        python_version: {description: The Python to use; in quotes., type: raw}
        no_deps: {description: Install only SGLang and the packages named., type: bool}
        index_url: {description: The package index., type: str}
        extra_index_urls: {description: Indexes that are asked first., type: list, elements: str}
        wheelhouse: {description: A folder of wheels on the host to use instead of any index., type: path}
        git: {description: A repository to install SGLang from., type: str}
        git_revision: {description: Its commit or tag., type: raw}
        git_subdirectory: {description: The package's folder in it. V(python) if left out., type: str}
        system_packages: {description: Debian packages to install first., type: list, elements: str}
    launcher:
      description: Words to put before the interpreter, such as C(numactl) and its options.
      type: list
      elements: str
    adopts:
      description:
        - A hand-written unit to take over, as the playbook C(adopt) writes it. The unit stays as it is until the
          first real change, is then kept as the revision to roll back to, and its name keeps working.
      type: str
    allow_kill_by_name: {description: Let a hand-written unit run its C(pkill) lines when it is restored., type: bool}
    user:
      description: An existing user to run as. If left out, the unprivileged user C(sglang-NAME) is created.
      type: str
    host: {description: The address to listen on. V(127.0.0.1) if left out., type: str}
    port: {description: V(30000) if left out., type: int}
    api_key: {description: The key that clients must send. It never reaches a command line., type: raw}
    allow_unauthenticated: {description: Allow having no key beyond loopback; or dropping a key., type: bool}
    firewall:
      description: Set to V(false) to let other hosts reach more of the server than its API.
      type: bool
      version_added: 0.2.0
    reasoning_parser:
      description: V(auto) if left out, which reads the model's chat template; or V(none), or a parser's name.
      type: raw
    tool_call_parser:
      description: V(auto) if left out, which reads the model's chat template; or V(none), or a parser's name.
      type: raw
    args:
      description:
        - Any flags that the installed SGLang knows, with hyphens or underscores.
        - A switch takes a boolean, a flag with several values a list, and a JSON flag a mapping.
      type: dict
    env: {description: The server's environment variables. They are also used for downloading its model., type: dict}
    gpus:
      description: Indices or UUIDs, as C(nvidia-smi) shows them. All are visible if left out.
      type: list
      elements: raw
    share_gpus: {description: Allow other services that also set this to use the same GPUs., type: bool}
    numa_node: {description: Bind the server's CPUs and memory to this node., type: int}
    unit:
      description: Extra directives in systemd's syntax, under the keys C(Unit) and C(Service). A list repeats its key.
      type: dict
    drain_timeout:
      description: Seconds to wait for a lull, and then again for running requests to finish. V(120) if left out.
      type: int
    stall_timeout:
      description: Seconds without progress after which a start is given up. V(300) if left out.
      type: int
    standby: {description: Set to V(false) never to start the new server beside the old one., type: bool}
    expect:
      description: What verification asks for, beyond a working server. A change here alone restarts nothing.
      type: dict
      suboptions:
        skip:
          description: Checks to leave out.
          type: list
          elements: str
          default: []
          choices: [generation, api_key, kv_pool, long_prompt, parallel, speculation, speed, prompts, reasoning,
                    reasoning_streamed, tool_calls, tool_calls_streamed, tool_result, long_arguments, sampling,
                    json_schema, image, lora, fingerprint]
        max_tokens: {description: The token limit of each probe., type: int, default: 2048}
        min_kv_tokens: {description: The smallest KV pool to accept., type: int}
        min_accept_length: {description: The least output tokens per step of speculation., type: float}
        min_tokens_per_second: {description: The lowest speed of one request., type: float}
        min_speed_ratio: {description: The same as a share of the last good revision's speed., type: float}
        prompts:
          description: Your own questions.
          type: list
          elements: dict
          default: []
          suboptions:
            prompt: {description: The question., type: str, required: true}
            contains: {description: Text that the answer must contain., type: str}
            matches: {description: A regular expression that must be found in the answer., type: str}
  services:
    description: Several services. They are all validated before any is touched.
    type: list
    elements: dict
    suboptions: *service
  operation:
    description:
      - V(apply) makes the services as described.
      - V(prepare) only fetches and validates, so that a later V(apply) need not.
      - V(rollback) goes one good revision back.
      - V(prepare_rollback) changes nothing, and tells the playbook C(rollback) what a rollback would do.
      - V(try) is like V(apply), but the next V(apply) returns to the revision from before, and no rollback leads to it.
      - V(verify) runs the checks on the running servers.
    type: str
    choices: [apply, prepare, prepare_rollback, rollback, try, verify]
    default: apply
  only: {description: Act only on the services with these names., type: list, elements: str, default: []}
  force:
    description: Retry what failed or was rolled back, change what has no way back, and carry out O(overwrite).
    type: bool
    default: false
  overwrite:
    description: The services whose edits by hand O(force) overwrites. If left out, those in O(only) or O(name).
    type: list
    elements: str
    version_added: 0.2.0
  run:
    description: A mark for the revisions that this run makes, which the action sets. A fleet's rollback goes by it.
    type: str
    default: ""
    version_added: 0.2.0
  prune: {description: "After a change, remove the runtimes that no revision needs.", type: bool, default: true}
"""

EXAMPLES = r"""
- name: Serve Qwen3.5 on four GPUs
  gpufleet.inference.sglang_service:
    name: qwen
    model: /models/Qwen3.5-122B-A10B
    host: 0.0.0.0
    api_key: "{{ vault_sglang_key }}"
    args:
      tp-size: 4

- name: Go back to the revision before
  gpufleet.inference.sglang_service:
    name: qwen
    model: /models/Qwen3.5-122B-A10B
    operation: rollback
"""

RETURN = r"""
services:
  description: One entry for each service.
  returned: success
  type: list
  elements: dict
  contains:
    name: {description: Its name., type: str}
    action: {description: 'One of none, start, restart, rollback, stop, remove, relink and update.', type: str}
    done: {description: Whether the action was carried out., type: bool}
    reasons: {description: Why it is needed., type: list, elements: str}
    validated: {description: How far the change was validated., type: str}
    revision: {description: The revision that serves., type: int}
    version: {description: Its SGLang version., type: str}
    url: {description: Its address as seen from its host., type: str}
    checks: {description: The outcomes of its last verification., type: list, elements: dict}
    phases: {description: Seconds by phase., type: dict}
    outage: {description: Seconds for which new clients had to wait., type: float}
    handover: {description: V(standby) or V(plain)., type: str}
    plain_because: {description: Why there was no standby., type: str}
    outlook: {description: What the playbooks plan a pending change by. It may change in any release., type: dict}
pending:
  description: The services whose change was not carried out.
  returned: unless the request was refused outright
  type: list
  elements: str
"""

from ..module_utils._module import QuietModule
from ..module_utils._operations import transaction
from ..module_utils._service import options
from ..module_utils._service.request import Operation, Request


def main() -> None:
    single = [name for name in options.SERVICE if name != "runtime"]
    module = QuietModule(
        argument_spec={
            **options.SERVICE,
            **options.SERVICES,
            "operation": {"type": "str", "choices": [each.value for each in Operation], "default": "apply"},
            "run": {"type": "str", "default": ""},
            "only": {"type": "list", "elements": "str", "default": []},
            "force": {"type": "bool", "default": False},
            "overwrite": {"type": "list", "elements": "str"},
            "prune": {"type": "bool", "default": True},
        },
        required_one_of=[("name", "services")],
        mutually_exclusive=[("services", name) for name in single],
        supports_check_mode=True,
    )
    given = module.params
    named = given["overwrite"]
    if named is None:
        named = given["only"] or [given["name"] or ""]
    request = Request(
        services=[{name: given[name] for name in single}] if given["services"] is None else given["services"],
        runtime=given["runtime"],
        operation=Operation(given["operation"]),
        only=options.names(given["only"]),
        force=given["force"],
        overwrite=options.names(named) if given["force"] else [],
        prune=given["prune"],
        run=given["run"],
    )
    module.answer(lambda report: transaction.answer(request, report, check_mode=module.check_mode))


if __name__ == "__main__":
    main()
