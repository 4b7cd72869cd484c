# SPDX-License-Identifier: GPL-3.0-or-later
"""Warming a model of 45 GB, made of sparse files, for the stand-in engine."""

from __future__ import annotations

import json
import re
import struct
import time
from contextlib import suppress

from lab.deployment import JOB, changed, finish

SHARD_BYTES = 5_000_000_000


def write_sparse_shard(path):
    tensor = {"dtype": "F32", "shape": [SHARD_BYTES // 4], "data_offsets": [0, SHARD_BYTES]}
    header = json.dumps({path.stem: tensor}).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.truncate(file.tell() + SHARD_BYTES)


def test_rollout_stays_small_while_warming_a_large_model(serving, api):
    serving.host.shell(f"cp -r {api['model']} /srv/large && rm /srv/large/model.safetensors")
    for number in range(1, 10):
        write_sparse_shard(serving.host.root / f"srv/large/model-{number}.safetensors")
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
    assert sum(map(int, serving.host.shell("fincore -nb -o RES /srv/large/*.safetensors").split())) > SHARD_BYTES // 10
