# SPDX-License-Identifier: GPL-3.0-or-later
"""Each way to interrupt a rollout, once. The scenario faults_full has every phase for each."""

from __future__ import annotations

import pytest

from lab.interruptions import require_survival

SELECTION = [
    ("warm", "kill_controller"),
    ("standby", "kill_transaction"),
    ("commit", "kill_container"),
    ("drain", "fill_disk"),
    ("restore", "start_second_rollout"),
    ("fetch", "kill_engines"),
]


@pytest.mark.parametrize(("phase", "fault"), SELECTION)
def test_one_verified_revision_serves_and_nothing_is_left_over(boot, api, phase, fault):
    require_survival(boot, api, phase, fault)
