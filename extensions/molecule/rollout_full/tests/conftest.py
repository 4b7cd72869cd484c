# SPDX-License-Identifier: GPL-3.0-or-later
"""The scenario's server, as its inventory has it."""

from __future__ import annotations

from pathlib import Path

import pytest

from lab.server import Server


@pytest.fixture
def server():
    converged = Server("real-full", Path(__file__).parents[1] / "hosts.yml")
    converged.reset()
    return converged
