# SPDX-License-Identifier: GPL-3.0-or-later
import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._checks import retry, suite


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retry, "_FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(suite, "_WATCH_SECONDS", 0.01)
