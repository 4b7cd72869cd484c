# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import pytest

from lab.adoption import Takeover
from lab.hosts import Host


@pytest.fixture
def takeover(tmp_path):
    """A fresh host with the stand-in engine in an environment of the operator's own."""
    host = Host("takeover").create()
    yield Takeover(host, tmp_path).with_stand_in()
    host.remove()
