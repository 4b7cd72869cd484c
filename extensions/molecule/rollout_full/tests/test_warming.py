# SPDX-License-Identifier: GPL-3.0-or-later
"""Warming a model of 45 GB, made of sparse files, for the stand-in engine."""

from __future__ import annotations

import re
import time
from contextlib import suppress

from lab.deployment import JOB, changed, finish


def test_rollout_stays_small_while_warming_a_large_model(serving, api):
    serving.host.shell(
        f"cp -r {api['model']} /srv/large && cd /srv/large && rm model.safetensors &&"
        " for shard in 1 2 3 4 5 6 7 8 9; do truncate -s 5G model-$shard.safetensors; done"
    )
    run = serving.start("rollout", changed(api, model="/srv/large"))
    serving.await_phase(run, "warm")
    status = serving.host.root / f"proc/{int(serving.host.shell(f'systemctl show --value -p MainPID {JOB}'))}/status"
    peaks = []
    with suppress(FileNotFoundError, ProcessLookupError):
        while peak := re.search(r"VmHWM:\s*(\d+) kB", status.read_text()):
            peaks.append(int(peak[1]) * 1024)
            time.sleep(0.2)
    assert finish(run).ok, run
    assert max(peaks) < 100e6
    assert int(serving.host.shell("fincore -nb -o RES /srv/large/model-1.safetensors")) > 0
