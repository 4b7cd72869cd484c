# SPDX-License-Identifier: GPL-3.0-or-later
"""An installed SGLang may no longer read some of its environment variables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_SOURCES = (".py", ".so", ".cu", ".cuh", ".h", ".cpp")
# From here on, environ.py lists the variables that it has retired.
_RETIRED = b"\n_DEPRECATED_ENVS"


def dead_variables(package: Path, names: Iterable[str]) -> list[str]:
    """Select those of SGLang's own variables that the code in `package` does not use."""
    unseen = {name for name in names if name.startswith(("SGLANG_", "SGL_"))}
    for source in _sources(package):
        if not unseen:
            break
        unseen -= {name for name in unseen if name.encode() in source and _has_word(source, name)}
    return sorted(unseen)


def _sources(package: Path) -> Iterator[bytes]:
    # Nearly every live variable is declared here, which spares reading the other 100 MB.
    registry = package / "srt" / "environ.py"
    yield registry.read_bytes().partition(_RETIRED)[0] if registry.is_file() else b""
    for path in package.rglob("*"):
        if path.suffix in _SOURCES and path != registry and path.is_file():
            yield path.read_bytes()


def _has_word(source: bytes, name: str) -> bool:
    return bool(re.search(re.escape(name.encode()) + rb"(?![A-Z0-9_])", source))
