# Copyright (c) the gpufleet.inference contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

DOCUMENTATION = r"""
name: _fleet
short_description: Answer a question of a rollout's plays
description: Private to this collection. It may change in any release.
author: gpufleet.inference contributors (@gpufleet)
"""

from typing import Any

from ansible.errors import AnsibleLookupError
from ansible.plugins.loader import lookup_loader
from ansible.plugins.lookup import LookupBase

from ..module_utils._errors import Refused
from ..plugin_utils._fleet.plays import Plays


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **options: Any) -> list[Any]:
        templar: Any = self._templar

        def variable(name: str, default: Any) -> Any:
            value = variables.get(name, default)
            # Ansible's own variables hold no templates, and are large.
            return templar.template(value) if name.startswith("sglang_") and value is not None else value

        def hosts_of(pattern: Any) -> list[str]:
            matcher = lookup_loader.get("ansible.builtin.inventory_hostnames", loader=self._loader, templar=templar)
            return list(matcher.run([pattern], variables))

        try:
            return [getattr(Plays(variable, hosts_of, **options), terms[0])()]
        except Refused as refusal:
            raise AnsibleLookupError(str(refusal)) from None
