# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import pytest

from lab.adoption import Takeover


@pytest.fixture
def takeover(machine, tmp_path):
    """A fresh host with the stand-in engine in an environment of the operator's own."""
    return Takeover(machine.host, tmp_path).with_stand_in()
