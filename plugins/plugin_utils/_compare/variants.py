# SPDX-License-Identifier: GPL-3.0-or-later
"""A variant is a service with some of its options replaced."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._errors import Refused
from ...module_utils._service.options import SERVICE
from ...module_utils._sglang.flags import known_name
from ...module_utils._values import present

Service = dict[str, Any]
_MERGED = ("args", "env", "unit", "expect")
# Clients must find every variant where they find the original.
_FIXED = ("name", "state", "host", "port", "api_key")


def original(services: Sequence[Mapping[str, Any]], name: str | None) -> Service:
    if not all(isinstance(each, Mapping) for each in services):
        raise Refused("sglang_services must be a list of dictionaries")
    running = [each for each in services if each.get("state") not in ("stopped", "absent")]
    found = [each for each in running if not name or str(each.get("name")) == str(name)]
    if len(found) != 1:
        names = ", ".join(str(each.get("name")) for each in running) or "none"
        raise Refused(f"set sglang_compare_service to one of this host's started services ({names})")
    if text := [option for option in _MERGED if not isinstance(found[0].get(option) or {}, Mapping)]:
        raise Refused(f"the service's {text[0]} must be a dictionary for variants to be merged into it")
    return {**found[0], "state": "started"}


def expand(service: Service, variants: Mapping[str, Any]) -> dict[str, Service]:
    """Those that change nothing come first, since they need no restart."""
    if not isinstance(variants, Mapping):
        raise Refused("sglang_compare_variants must be a dictionary; -e name=value gives text, so use -e @FILE")
    if not variants:
        raise Refused("sglang_compare_variants names no variant")
    ordered = sorted(variants.items(), key=lambda variant: bool(variant[1]))
    return {str(name): _for_trial(apply(service, name, changes)) for name, changes in ordered}


def apply(service: Service, name: str, changes: Any) -> Service:
    """Dictionaries such as `args` are merged by key. A null removes an option or a key."""
    changes = {} if changes is None else changes
    _require_sound(service, name, changes)
    merged = {
        option: present(_keyed(option, service.get(option)) | _keyed(option, changes[option]))
        for option in _MERGED
        if changes.get(option)
    }
    emptied = {option for option in _MERGED if changes.get(option) == {}}
    return present({**service, **{key: changes[key] for key in changes if key not in emptied}, **merged})


def _require_sound(service: Service, name: str, changes: Any) -> None:
    if not isinstance(changes, Mapping) or not all(isinstance(changes.get(each) or {}, Mapping) for each in _MERGED):
        raise Refused(f"the variant {name} must be a dictionary of a service's options, such as args: {{tp-size: 4}}")
    if unknown := [option for option in changes if option not in SERVICE]:
        raise Refused(f"the variant {name} sets {unknown[0]}, which is no option of a service; flags go under args")
    if fixed := [option for option in _FIXED if option in changes]:
        raise Refused(f"the variant {name} may not change {fixed[0]}")
    if (changes.get("version") or changes.get("python")) and not (service.get("version") or service.get("python")):
        # A version that is left out means the one that runs, which this variant would change for those after it.
        raise Refused(f"the variant {name} sets a version or python, so the service must state its own too")
    for option in _MERGED:
        known = _keyed(option, service.get(option))
        for key, value in _keyed(option, changes.get(option)).items():
            # Otherwise a misspelt key would have the original measured under the variant's name.
            if value is None and key not in known:
                raise Refused(f"the variant {name} removes {key} from {option}, but the service does not set it")


def _for_trial(service: Service) -> Service:
    # Being slower than the variant before it is a result, not a failure.
    expect = {key: value for key, value in (service.get("expect") or {}).items() if key != "min_speed_ratio"}
    return {**service, "expect": expect} if service.get("expect") else service


def _keyed(option: str, values: Mapping[str, Any] | None) -> dict[str, Any]:
    if option != "args":
        return dict(values or {})
    return {known_name(str(key)): value for key, value in (values or {}).items()}
