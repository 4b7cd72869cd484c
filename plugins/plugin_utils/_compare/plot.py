# SPDX-License-Identifier: GPL-3.0-or-later
"""A plot has a line for each variant, with bars from its lowest to its highest round."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

# Readers with any colour vision can tell the colours of Okabe and Ito's palette apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777")
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 350, 12, 212
_INSET = 20


def colour(position: int) -> str:
    """Beyond the palette, hues are a golden angle apart, so that no two variants share one."""
    return _COLOURS[position] if position < len(_COLOURS) else f"hsl({position * 137.5 % 360:g} 55% 45%)"


def plot(entries: Sequence[Mapping[str, Any]], figure: str, title: str) -> str:
    levels = [level for entry in entries for level in entry["levels"]]
    steps = sorted({level["concurrency"] for level in levels})
    ticks = _ticks(max(level[figure]["high"] for level in levels))
    span = math.log(steps[-1] / steps[0])

    def x(concurrency: int) -> float:
        share = math.log(concurrency / steps[0]) / span if span else 0.5
        return round(_LEFT + _INSET + share * (_RIGHT - _LEFT - 2 * _INSET), 1)

    def y(value: float) -> float:
        return round(_BOTTOM - value / ticks[-1] * (_BOTTOM - _TOP), 1)

    parts = [f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_BOTTOM + 36}" text-anchor="middle">concurrency</text>']
    parts += [f'<text x="{x(step)}" y="{_BOTTOM + 18}" text-anchor="middle">{step}</text>' for step in steps]
    for tick in ticks:
        parts.append(f'<path class="grid" d="M{_LEFT} {y(tick)}H{_RIGHT}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y(tick) + 4}" text-anchor="end">{tick:,.10g}</text>')
    for position, entry in enumerate(entries):
        # The bars stand side by side, so that they do not hide each other.
        shift = round(min(4, _INSET / len(entries)) * (position - (len(entries) - 1) / 2), 1)
        points = sorted(
            (x(level["concurrency"]) + shift, *map(level[figure].get, ("median", "low", "high")))
            for level in entry["levels"]
        )
        line = " ".join(f"{across},{y(median)}" for across, median, _low, _high in points)
        parts.append(f'<g stroke="{colour(position)}" fill="{colour(position)}"><polyline points="{line}"/>')
        for across, median, low, high in points:
            parts.append(f'<path d="M{across - 4} {y(low)}h8m-4 0V{y(high)}m-4 0h8"/>')
            tip = escape(f"{entry['name']}: {median:,} ({low:,} to {high:,})")
            parts.append(f'<circle cx="{across}" cy="{y(median)}" r="2.5"><title>{tip}</title></circle>')
        parts.append("</g>")
    return f'<svg viewBox="0 0 360 256" role="img" aria-label="{escape(title)}">{"".join(parts)}</svg>'


def _ticks(highest: float) -> list[float]:
    """Choose round numbers from zero, in at most five steps."""
    highest = highest or 1
    unit = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor * 5 >= highest)
    return [step * number for number in range(math.ceil(highest / step) + 1)]
