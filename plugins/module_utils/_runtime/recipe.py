# SPDX-License-Identifier: GPL-3.0-or-later
"""A recipe says what a runtime is made of, and its name follows from that."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import _paths, _values
from .._digest import digest
from .._errors import Refused
from .._secrets import has_url_credentials

DEFAULT_VERSION = "1.0.1"
RUNTIMES = _paths.SOFTWARE / "runtimes"
MANIFESTS = "built-for-*.json"
# The JIT needs a compiler, headers and ninja, and uv needs venv. Without numactl, SGLang silently skips NUMA binding.
_SYSTEM_PACKAGES = ["g++", "python3-dev", "python3-venv", "libnuma1", "numactl", "ninja-build"]

OPTIONS: dict[str, dict[str, Any]] = {
    "packages": {"type": "list", "elements": "str"},
    "overrides": {"type": "list", "elements": "str"},
    "excludes": {"type": "list", "elements": "str"},
    "no_deps": {"type": "bool"},
    "python_version": {"type": "raw"},
    "index_url": {"type": "str"},
    "extra_index_urls": {"type": "list", "elements": "str"},
    "wheelhouse": {"type": "path"},
    "git": {"type": "str"},
    "git_revision": {"type": "raw"},
    "git_subdirectory": {"type": "str"},
    "system_packages": {"type": "list", "elements": "str"},
}


@dataclass(frozen=True)
class Recipe:
    version: str
    packages: list[str] = field(default_factory=list)
    overrides: list[str] = field(default_factory=list)
    excludes: list[str] = field(default_factory=list)
    no_deps: bool = False
    python_version: str = ""
    index_url: str = ""
    extra_index_urls: list[str] = field(default_factory=list)
    wheelhouse: str = ""
    git: str = ""
    git_revision: str = ""
    git_subdirectory: str = "python"
    system_packages: list[str] = field(default_factory=_SYSTEM_PACKAGES.copy)

    def __post_init__(self) -> None:
        if self.git and not _values.text(self.git_revision, "git_revision"):
            raise Refused("a runtime from git needs git_revision, best a commit")
        packages = (*self.packages, *self.overrides)
        if has_url_credentials(self.git) or any("git+" in each and has_url_credentials(each) for each in packages):
            raise Refused("a git URL with credentials would show in the process list: use an ssh key or ~/.netrc")
        if any(package.lstrip().startswith("-") or "\n" in package for package in packages):
            raise Refused(
                "each of a runtime's packages and overrides must be one requirement, such as flashinfer-cubin==0.7.7"
            )
        if not all(re.fullmatch(r"\w[\w.-]*", name.strip()) for name in self.excludes):
            raise Refused("each of a runtime's excludes must be a package's name, without a version")
        if not isinstance(self.python_version, str) or not re.fullmatch(r"(3\.\d+(\.\d+)?)?", self.python_version):
            raise Refused(f'python_version must be in quotes, like "3.12", not {self.python_version!r}')

    @classmethod
    def of(cls, version: str, options: Mapping[str, Any]) -> Recipe:
        return cls(version, **{name: options[name] for name in OPTIONS if options.get(name) is not None})

    @property
    def requirements(self) -> list[str]:
        subdirectory = f"#subdirectory={self.git_subdirectory}" if self.git_subdirectory else ""
        source = f" @ git+{self.git}@{self.git_revision}{subdirectory}" if self.git else f"=={self.version}"
        return [f"sglang{source}", *sorted({package.strip() for package in self.packages})]

    @property
    def name(self) -> str:
        """Name the runtime regardless of its sources, since another mirror is no reason to restart a server."""
        choices = {
            "overrides": sorted({override.strip() for override in self.overrides}),
            "excludes": sorted(set(map(package_name, self.excludes))),
            "python": self.python_version,
        }
        # Only the choices that were made count, so that a new option renames no runtime.
        made = [[option, value] for option, value in choices.items() if value]
        return f"{'git' if self.git else self.version}-{digest([self.requirements, self.no_deps, *made])}"

    @property
    def folder(self) -> Path:
        return RUNTIMES / self.name

    @property
    def python(self) -> str:
        return str(self.folder / "bin/python")

    @property
    def manifest(self) -> Path:
        return _manifest(self.python)

    def built(self) -> bool:
        return is_built(self.python)


def is_built(python: str) -> bool:
    return _manifest(python).exists()


def _manifest(python: str) -> Path:
    """Locate the file that a build writes last. An interrupted build has none, nor has one for a replaced Python."""
    return Path(python).parent.parent / f"built-for-{Path(python).resolve().name}.json"


def package_name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def parse_version(value: object) -> str:
    if isinstance(value, (int, float)):
        raise Refused(f'YAML read the version as the number {value}: write it in full and in quotes, as "1.0.1"')
    version = str(value).strip().removeprefix("v")
    if not re.fullmatch(r"\d+(\.\d+)+[\w.+]*", version):
        raise Refused(f"version must be one release of SGLang, such as {DEFAULT_VERSION}, not {value!r}")
    return version
