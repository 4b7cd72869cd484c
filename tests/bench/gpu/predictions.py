# SPDX-License-Identifier: GPL-3.0-or-later
"""What check mode predicts of the KV pool is held against the pool that SGLang makes, also with real speculation."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab.clients import Client
from lab.processes import LabError

from .layout import DRAFT_LAYERS, INSIDE
from .playbooks import play

_TOLERANCE = 0.1
# These take the default graphs' place, since neither case is about the outage.
_FEW_GRAPHS = {"max-running-requests": 8, "disable-prefill-cuda-graph": True}
_CASES: dict[str, dict[str, Any]] = {
    "defaults": {},
    "fp8 cache": {
        "kv-cache-dtype": "fp8_e4m3",
        "mem-fraction-static": 0.6,
        "attention-backend": "triton",
        **_FEW_GRAPHS,
    },
    "speculation": {
        "speculative-algorithm": "STANDALONE",
        "speculative-draft-model-path": str(INSIDE / f"model-{DRAFT_LAYERS}"),
        "speculative-num-steps": 3,
        "speculative-eagle-topk": 1,
        "speculative-num-draft-tokens": 4,
        "attention-backend": "triton",
        **_FEW_GRAPHS,
    },
}


def compare(service: dict[str, Any], client: Client) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, args in _CASES.items():
        wanted = {**service, "args": service["args"] | args}
        preview = play("rollout", {**wanted, "state": "restarted"}, "--check")
        predicted = int(re.findall(r"about ([\d,]+) tokens will fit", preview)[0].replace(",", ""))
        if args:
            play("rollout", wanted)
        real = client.request("/server_info").json()["max_total_num_tokens"]
        records = Path("/var/lib/gpufleet/sglang", service["name"]).glob("revisions/*")
        checks = json.loads(max(records, key=lambda path: int(path.stem)).read_text())["checks"]
        yield name, {"predicted": predicted, "real": real, "checks": {each["name"]: each["message"] for each in checks}}
        if abs(predicted - real) > _TOLERANCE * real:
            raise LabError(f"{name}: {predicted:,} tokens were predicted, and the pool has {real:,}")
