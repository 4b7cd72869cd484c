# SPDX-License-Identifier: GPL-3.0-or-later
"""A build backend without dependencies, so that the stand-in installs from git with no network."""

from __future__ import annotations

import zipfile
from pathlib import Path


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    source = Path.cwd()
    version = (source / "VERSION").read_text()
    info = f"sglang-{version}.dist-info"
    files = {str(path.relative_to(source)): path.read_text() for path in sorted(source.glob("sglang/**/*.py"))}
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: sglang\nVersion: {version}\nSummary: A stand-in\n"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    name = f"sglang-{version}-py3-none-any.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return name
