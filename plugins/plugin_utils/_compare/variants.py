# SPDX-License-Identifier: GPL-3.0-or-later
"""A variant is a service with some of its options replaced."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._errors import Refused

Service = dict[str, Any]
_MERGED = ("args", "env", "unit", "expect")
# Clients must find every variant where they find the original.
_FIXED = ("name", "state", "host", "port", "api_key")


def original(services: Sequence[Mapping[str, Any]], name: str | None) -> Service:
    running = [each for each in services if each.get("state") not in ("stopped", "absent")]
    found = [each for each in running if not name or each.get("name") == name]
    if len(found) != 1:
        names = ", ".join(str(each.get("name")) for each in running) or "none"
        raise Refused(f"set sglang_compare_service to one of this host's started services ({names})")
    return {**found[0], "state": "started"}


def expand(service: Service, variants: Mapping[str, Any]) -> dict[str, Service]:
    """Those that change nothing come first, since they need no restart."""
    if not variants:
        raise Refused("sglang_compare_variants names no variant")
    ordered = sorted(variants.items(), key=lambda variant: bool(variant[1]))
    return {str(name): _for_trial(apply(service, name, changes)) for name, changes in ordered}


def apply(service: Service, name: str, changes: Any) -> Service:
    """Dictionaries such as `args` are merged by key. A null removes an option or a key."""
    changes = {} if changes is None else changes
    if not isinstance(changes, Mapping) or not all(isinstance(changes.get(each) or {}, Mapping) for each in _MERGED):
        raise Refused(f"the variant {name} must be a dictionary of a service's options, such as args: {{tp-size: 4}}")
    if fixed := [option for option in _FIXED if option in changes]:
        raise Refused(f"the variant {name} may not change {fixed[0]}")
    if changes.get("version") and not (service.get("version") or service.get("python")):
        # A version that is left out means the one that runs, which would be this variant's.
        raise Refused(f"the variant {name} sets a version, so the service must state its own too")
    merged = {
        option: _present(_keyed(option, service.get(option)) | _keyed(option, changes[option]))
        for option in _MERGED
        if changes.get(option)
    }
    emptied = {option for option in _MERGED if changes.get(option) == {}}
    return _present({**service, **{key: changes[key] for key in changes if key not in emptied}, **merged})


def _for_trial(service: Service) -> Service:
    # Being slower than the variant before it is a result, not a failure.
    expect = {key: value for key, value in (service.get("expect") or {}).items() if key != "min_speed_ratio"}
    return {**service, "expect": expect} if service.get("expect") else service


def _keyed(option: str, values: Mapping[str, Any] | None) -> dict[str, Any]:
    return {key.lstrip("-").replace("_", "-") if option == "args" else key: (values or {})[key] for key in values or {}}


def _present(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}
