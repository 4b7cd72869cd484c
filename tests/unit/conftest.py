# SPDX-License-Identifier: GPL-3.0-or-later
"""No test may see what another has left in a cache."""

from __future__ import annotations

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._host import nvidia


@pytest.fixture(autouse=True)
def forget_the_gpus():
    nvidia._first_answer.cache_clear()
