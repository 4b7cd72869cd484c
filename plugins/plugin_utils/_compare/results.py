# SPDX-License-Identifier: GPL-3.0-or-later
"""The result of a comparison is one document, without secrets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from ...module_utils._secrets import HIDDEN, IDENTIFIERS, Redactor, is_secret_variable, secrets_in
from ...module_utils._sglang.flags import is_secret
from . import variants

FORMAT = 1


def document(
    service: variants.Service, changes: Mapping[str, Any], outcomes: Mapping[str, Any], about: Mapping[str, Any]
) -> dict[str, Any]:
    """`outcomes` has, by variant, its `levels` and `checks`, or the `stage` at which it failed and the `error`."""
    redact = Redactor()
    entries = []
    for name in changes:
        variant, outcome = variants.apply(service, name, changes[name]), outcomes[name]
        redact.add(_secrets(variant))
        status, pasted = "failed" if "error" in outcome else "measured", _to_paste(variant, changes[name] or {})
        entries.append({"name": name, "status": status, "levels": [], "checks": [], **outcome, "yaml": pasted})
    found = {"service": service["name"], "model": service.get("model"), "variants": entries}
    found["winners"] = winners(entries)
    return {"format": FORMAT, **about, **redact(found, keep=IDENTIFIERS)}


def winners(entries: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Rank by throughput at each concurrency. A lead is `clear` when the rounds of the first two do not overlap."""
    speeds: dict[int, dict[str, Any]] = {}
    for entry in entries:
        for level in entry["levels"]:
            speeds.setdefault(level["concurrency"], {})[entry["name"]] = level["tokens_per_second"]
    found = []
    for concurrency, by_name in sorted(speeds.items()):
        (name, best), *others = sorted(by_name.items(), key=lambda item: -item[1]["median"])
        found.append(
            {
                "concurrency": concurrency,
                "variant": name,
                "tokens_per_second": best["median"],
                "runner_up": others[0][0] if others else None,
                "lead": round(best["median"] / others[0][1]["median"], 2) if others else None,
                "clear": all(best["low"] > other["high"] for _name, other in others),
            }
        )
    return found


def margin(winner: Mapping[str, Any]) -> str:
    if winner["runner_up"] is None:
        return "the only one measured"
    return f"{winner['lead']:.2f} times {winner['runner_up']}" + ("" if winner["clear"] else ", within the spread")


def summary(result: Mapping[str, Any]) -> list[str]:
    return [
        *(
            f"concurrency {each['concurrency']}: {each['variant']}, "
            f"{each['tokens_per_second']:,.0f} tokens/s ({margin(each)})"
            for each in result["winners"]
        ),
        *(f"{each['name']} failed to {each['stage']}" for each in result["variants"] if each["status"] == "failed"),
    ]


def _secrets(variant: variants.Service) -> list[str]:
    keys = [str(value) for flag, value in (variant.get("args") or {}).items() if is_secret(flag)]
    return [
        secret.strip() for secret in (str(variant.get("api_key", "")), *keys, *secrets_in(variant.get("env") or {}))
    ]


def _to_paste(variant: variants.Service, changes: Mapping[str, Any]) -> str:
    """Write the options that the variant changes, each in full."""
    options = {option: variant.get(option) for option in changes}
    for option, hides in (("args", is_secret), ("env", is_secret_variable)):
        if options.get(option):
            options[option] = {key: HIDDEN if hides(key) else value for key, value in variant[option].items()}
    return yaml.safe_dump(options, sort_keys=False, allow_unicode=True, width=1000) if options else ""
