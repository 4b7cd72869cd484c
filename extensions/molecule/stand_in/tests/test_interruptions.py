# SPDX-License-Identifier: GPL-3.0-or-later
"""Each way to interrupt a rollout, once. The scenario faults_full has every phase for each."""

from __future__ import annotations

import random

import pytest

from lab.interruptions import FAULTS, PHASES, require_survival

SELECTION = list(zip(random.Random(3).sample(PHASES, len(FAULTS)), FAULTS, strict=True))


@pytest.mark.parametrize(("phase", "fault"), SELECTION)
def test_one_verified_revision_serves_and_nothing_is_left_over(boot, api, phase, fault):
    require_survival(boot, api, phase, fault)
