# SPDX-License-Identifier: GPL-3.0-or-later
"""Kernel command lines. The kernel takes `-` and `_` in a name as the same, and the last value of a name wins."""

from __future__ import annotations

import re
from collections.abc import Iterable

_PARAMETER = re.compile(r'(?:[^\s"]|"[^"]*")+')


def split(line: str) -> list[str]:
    """The kernel's parameters; what follows `--` belongs to init."""
    words = _PARAMETER.findall(line)
    return words[: words.index("--")] if "--" in words else words


def values(parameters: Iterable[str], name: str) -> list[str]:
    """Every comma-separated value given for a name, in order."""
    pairs = map(_pair, parameters)
    return [item for key, value in pairs if key == _pair(name)[0] for item in value.split(",")]


def missing(parameters: list[str], wanted: Iterable[str]) -> list[str]:
    present = set(map(_pair, parameters))
    return [parameter for parameter in wanted if _pair(parameter) not in present]


def add(line: str, parameters: Iterable[str]) -> str:
    ours, separator, for_init = f"{line} ".partition(" -- ")
    added = "".join(f" {parameter}" for parameter in parameters)
    return f"{ours}{added}{separator}{for_init[:-1]}" if separator else f"{line}{added}"


def remove(line: str, parameters: Iterable[str]) -> str:
    """Undo `add`."""
    for parameter in parameters:
        line = re.sub(rf"(.*) {re.escape(parameter)}(?!\S)", r"\1", line, count=1)
    return line


def identity_request(parameters: list[str]) -> str | None:
    """The parameter that makes identity the default domain type, if one does."""
    request = None
    for parameter in parameters:
        name, value = _pair(parameter)
        if name == "iommu" and {"pt", "nopt"} & set(value.split(",")):
            request = parameter if "pt" in value.split(",") else None
        elif name == "iommu.passthrough":
            request = parameter if value.lower() in ("1", "y", "on") else None
    return request


def iommu_off_request(parameters: list[str]) -> str | None:
    return next(
        (f"{name}=off" for name in ("iommu", "amd_iommu", "intel_iommu") if "off" in values(parameters, name)), None
    )


def _pair(parameter: str) -> tuple[str, str]:
    name, value = parameter.partition("=")[::2]
    return name.replace("-", "_"), value.strip('"')
