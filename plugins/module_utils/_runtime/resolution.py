# SPDX-License-Identifier: GPL-3.0-or-later
"""A recipe's requirements are installed, or the operator is told what to do if the index cannot meet them."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .._errors import Failure, Refused
from .._report import Report
from .recipe import Recipe, package_name
from .uv import Uv

# SGLang pins a release without a wheel for Python 3.13, and uses it only for `grammar-backend: outlines`.
DISPENSABLE = "outlines-core"
_PACKAGE = r"(?P<pin>[\w.-]+)(?:\[[^\]]*\])?(?:\{[^}]*\})?(?P<version>[=<>~!][\w.*+,=<>!]*\w)?"
_LACKING = (f"there (?:is|are) no versions? of {_PACKAGE}", f"{_PACKAGE} was not found in the")
_WITHOUT_WHEEL = (f"{_PACKAGE} has no (?:usable )?wheels", f"all versions of {_PACKAGE} have no (?:usable )?wheels")
_OTHER_PYTHON = r"matching Python (?:implementation|ABI|version) tag|does not satisfy Python"
_NOT_ASKED = r"could not be queried|401 Unauthorized|403 Forbidden"
_MOST_LISTED = 12


def install_requirements(uv: Uv, recipe: Recipe, report: Report) -> None:
    excludes = list(recipe.excludes)
    from_source: list[str] = []
    while failure := _attempt(uv, recipe, excludes, from_source):
        name = package_name(_named(_WITHOUT_WHEEL, failure))
        if name in ("", *excludes, *from_source) or (name != DISPENSABLE and re.search(_OTHER_PYTHON, failure)):
            break
        (excludes if name == DISPENSABLE else from_source).append(name)
        report.say(f"{name} has no wheel for this host, so it is {'left out' if name in excludes else 'built here'}")
    if not failure:
        return
    if _named(_LACKING, failure) and not re.search(_NOT_ASKED, failure):
        raise Refused(f"{_cure_for_lacking(_all_lacking(uv, recipe, excludes, failure), recipe)}. {failure}")
    if re.search(_OTHER_PYTHON, failure):
        raise Refused(
            f"not every package has a wheel for {Path(recipe.python).resolve().name}. Set the runtime's "
            f"python_version to one that has (sglang_runtime_python_version). {failure}"
        )
    raise Failure(failure)


def _attempt(uv: Uv, recipe: Recipe, excludes: Sequence[str], from_source: Sequence[str], *extra: str) -> str:
    """Try to install, and return uv's complaint on one line, or nothing on success."""
    # Compile now, since the service's user cannot write bytecode later.
    options = ["--compile-bytecode", *(["--no-deps"] if recipe.no_deps else []), *extra]
    options += [*_wheels_only(recipe), *(f"--no-binary={name}" for name in from_source)]
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in (("overrides", recipe.overrides), ("excludes", excludes)):
            if lines:
                Path(folder, name).write_text("\n".join(lines), encoding="utf-8")
                options += [f"--{name}", f"{folder}/{name}"]
        try:
            uv.install(recipe.requirements, options, "installing packages")
        except Failure as failure:
            return " ".join(str(failure).split())
    return ""


def _wheels_only(recipe: Recipe) -> list[str]:
    """Prefer any release that has a wheel, unless the operator brings packages, which may need building."""
    if not (recipe.git or recipe.packages or recipe.wheelhouse):
        return ["--only-binary", ":all:"]
    return [] if DISPENSABLE in map(package_name, recipe.packages) else ["--only-binary", DISPENSABLE]


def _all_lacking(uv: Uv, recipe: Recipe, excludes: Sequence[str], failure: str) -> list[str]:
    """List every lacking package. uv names one at a time, so it is asked again without each."""
    lacking: list[str] = []
    while (pin := _named(_LACKING, failure)) and pin not in lacking and len(lacking) < _MOST_LISTED:
        lacking.append(pin)
        failure = _attempt(uv, recipe, [*excludes, DISPENSABLE, *map(package_name, lacking)], [], "--dry-run")
    return lacking


def _cure_for_lacking(pins: list[str], recipe: Recipe) -> str:
    source = f"the wheel folder {recipe.wheelhouse}" if recipe.wheelhouse else "the package index"
    if recipe.requirements[0] in pins:
        return f"{source} has no {recipe.requirements[0]}: choose another version, or another source"
    return (
        f"{source} lacks {', '.join(pins)}. Use a source that has each, or another version of SGLang. Failing that, "
        "name other releases in sglang_runtime_overrides, or leave packages out with sglang_runtime_excludes"
    )


def _named(patterns: Sequence[str], failure: str) -> str:
    found = next(filter(None, (re.search(pattern, failure) for pattern in patterns)), None)
    return f"{found['pin']}{found['version'] or ''}" if found else ""
