# SPDX-License-Identifier: GPL-3.0-or-later
"""Offers the stand-in engine under /lab/stand-in in every way a runtime can be installed: wheels, index and git."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from .layout import SHARE, SOFTWARE, SOURCE
from .processes import run
from .share import WHEELS, once

# Far from any real release. The one below 1.0 logs its key, as those did.
VERSIONS = ("0.99.0", "99.0.1", "99.0.2", "99.0.3")
_FOLDER = SHARE / "stand-in"
_ENGINE = SOURCE / "stand_in"
_FAULTS = SOURCE / "shim/lab_faults.py"


def publish() -> None:
    once("stand-in", [_FAULTS, Path(__file__), *sorted(_ENGINE.rglob("*.py"))], _build)


def _build() -> None:
    shutil.rmtree(_FOLDER, ignore_errors=True)
    for version in VERSIONS:
        for outdated in SOFTWARE.glob(f"*/runtimes/{version}-*"):
            shutil.rmtree(outdated)
    wheels, repository = _FOLDER / "wheels", _FOLDER / "git"
    project = repository / "python"
    shutil.copytree(_ENGINE, project)
    shutil.copy(_FAULTS, project / "sglang")
    wheels.mkdir()
    git = ["git", "-C", repository, "-c", "user.name=lab", "-c", "user.email=lab@example.invalid"]
    run(*git, "init", "--quiet")
    for version in VERSIONS:
        (project / "VERSION").write_text(version)
        run(sys.executable, "-B", "-c", "import backend, sys; backend.build_wheel(sys.argv[1])", wheels, cwd=project)
        run(*git, "add", ".")
        run(*git, "commit", "--no-gpg-sign", "--message", version)
        run(*git, "tag", "--no-sign", f"v{version}")
    for wheel in (*WHEELS.glob("uv-*.whl"), *WHEELS.glob("idna-*.whl")):  # idna: any small extra package
        os.link(wheel, wheels / wheel.name)
    for wheel in wheels.iterdir():
        # A web server's listings of these folders are a package index.
        page = _FOLDER / "index" / wheel.name.partition("-")[0]
        page.mkdir(parents=True, exist_ok=True)
        os.link(wheel, page / wheel.name)
    run("chmod", "-R", "a+rX", _FOLDER)
