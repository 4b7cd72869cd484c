# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

from pathlib import Path

import pytest

from lab.server import Server


@pytest.fixture(scope="session")
def converged():
    return Server("real", Path(__file__).parents[1] / "hosts.yml")


@pytest.fixture
def server(converged):
    converged.machine.await_answer(converged.service)
    return converged


@pytest.fixture
def machine(converged):
    return converged.machine
