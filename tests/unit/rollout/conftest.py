# SPDX-License-Identifier: GPL-3.0-or-later
"""The tests of the transaction share a host."""

import pytest
from scratch_host import ScratchHost


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    return ScratchHost(tmp_path / "root", monkeypatch)
