# SPDX-License-Identifier: GPL-3.0-or-later
"""Every phase of a rollout, interrupted in every way."""

from __future__ import annotations

import pytest

from lab.interruptions import MATRIX, require_survival


@pytest.mark.parametrize(("phase", "fault"), MATRIX)
def test_one_verified_revision_serves_and_nothing_is_left_over(boot, api, phase, fault):
    require_survival(boot, api, phase, fault)
