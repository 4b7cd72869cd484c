# SPDX-License-Identifier: GPL-3.0-or-later
"""Timed requests are summed up by round, and rounds by level of concurrency."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean, median
from typing import Any


@dataclass(frozen=True)
class Timing:
    """The moments are in seconds."""

    sent: float
    first: float
    last: float
    input_tokens: int
    output_tokens: int


def of_round(timings: Sequence[Timing]) -> dict[str, float]:
    seconds = max(timing.last for timing in timings) - min(timing.sent for timing in timings)
    waits = [1000 * (timing.first - timing.sent) for timing in timings]
    # Count tokens, not events: with speculation, one event carries several.
    gaps = [1000 * (timing.last - timing.first) / max(1, timing.output_tokens - 1) for timing in timings]
    return {
        "tokens_per_second": sum(timing.output_tokens for timing in timings) / seconds,
        "ttft_ms": median(waits),
        "ttft_p95_ms": _p95(waits),
        "itl_ms": median(gaps),
        "itl_p95_ms": _p95(gaps),
    }


def of_level(concurrency: int, rounds: Sequence[Sequence[Timing]]) -> dict[str, Any]:
    figures = [of_round(timings) for timings in rounds]
    every = [timing for timings in rounds for timing in timings]
    return {
        "concurrency": concurrency,
        "requests": len(every),
        "input_tokens": round(mean(timing.input_tokens for timing in every)),
        "output_tokens": round(mean(timing.output_tokens for timing in every)),
        **{name: _spread([each[name] for each in figures]) for name in figures[0]},
    }


def _spread(values: list[float]) -> dict[str, float]:
    return {"median": round(median(values), 2), "low": round(min(values), 2), "high": round(max(values), 2)}


def _p95(values: list[float]) -> float:
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]
