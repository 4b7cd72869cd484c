# SPDX-License-Identifier: GPL-3.0-or-later
"""Medians of our side and the baseline, and their table."""

from __future__ import annotations

from statistics import median
from typing import Any


def summary(samples: dict[str, list[float]]) -> dict[str, Any]:
    ours, baseline = median(samples["ours"]), median(samples["baseline"])
    return {
        "ours": ours,
        "baseline": baseline,
        "ratio": round(baseline / ours, 2) if ours else None,
        "samples": samples,
    }


def table(results: dict[str, dict[str, Any]]) -> str:
    rows = [f"{'median, in seconds':20}{'ours':>8}{'baseline':>10}{'ratio':>8}"]
    for name, result in results.items():
        rows.append(f"{name:20}{result['ours']:8.2f}{result['baseline']:10.2f}{result['ratio'] or '-':>8}")
    return "\n".join(rows)
