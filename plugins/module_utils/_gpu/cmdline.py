# SPDX-License-Identifier: GPL-3.0-or-later
"""Read and edit kernel command lines, where `-` and `_` in a name are alike and a name's last value wins."""

from __future__ import annotations

import re
from collections.abc import Iterable

_PARAMETER = re.compile(r'(?:[^\s"]|"[^"]*")+')
# The kernel reads only the start of a boolean, and ignores any other word.
_TRUE = ("1", "y", "t", "on")
_FALSE = ("0", "n", "f", "of")


def split(line: str) -> list[str]:
    """Return the kernel's parameters. What follows `--` belongs to init."""
    words = _PARAMETER.findall(line)
    return words[: words.index("--")] if "--" in words else words


def name(parameter: str) -> str:
    return _pair(parameter)[0]


def values(parameters: Iterable[str], wanted: str) -> list[str]:
    """Return every comma-separated value of a name, in order."""
    pairs = map(_pair, parameters)
    return [item for key, value in pairs if key == name(wanted) for item in value.split(",")]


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
    """Return the parameter that makes identity the default domain type, if one does."""
    request = None
    for parameter in parameters:
        key, value = _pair(parameter)
        if key == "iommu" and {"pt", "nopt"} & set(value.split(",")):
            request = parameter if "pt" in value.split(",") else None
        elif key == "iommu.passthrough" and value.lower().startswith(_TRUE + _FALSE):
            request = parameter if value.lower().startswith(_TRUE) else None
    return request


def iommu_off_request(parameters: list[str]) -> str | None:
    switches = ("iommu", "amd_iommu", "intel_iommu")
    return next((f"{key}=off" for key in switches if "off" in values(parameters, key)), None)


def _pair(parameter: str) -> tuple[str, str]:
    key, value = parameter.strip('"').partition("=")[::2]
    return key.replace("-", "_"), value.strip('"')
