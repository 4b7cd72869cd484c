# SPDX-License-Identifier: GPL-3.0-or-later
"""Where the GPU benchmark keeps things."""

from __future__ import annotations

from pathlib import Path

from lab.layout import BUILD

BUNDLE = BUILD / "bench-gpu-bundle.tar.xz"
WORK = BUILD / "bench-gpu"
# WORK as the sandbox sees it, where a service's user can reach it wherever the checkout is.
INSIDE = Path("/srv/bench")
DRAFT_LAYERS = 1
