# SPDX-License-Identifier: GPL-3.0-or-later
"""A stand-in for an interpreter with Hugging Face's client, since the guest has no network. Its hub is one folder."""

import hashlib
import json
import shutil
import sys
from pathlib import Path

HUB, COMMIT = Path("/srv/hub/tiny-plain"), "c" * 40

if "-c" in sys.argv:
    files = [
        {"name": path.name, "size": path.stat().st_size, "checksum": hashlib.sha256(path.read_bytes()).hexdigest()}
        for path in HUB.iterdir()
    ]
    print(json.dumps({"commit": COMMIT, "files": files}))
else:
    cache = next(word for word in sys.argv if word.startswith("--cache-dir=")).partition("=")[2]
    shutil.copytree(HUB, Path(cache, "models--lab--tiny/snapshots", COMMIT))
