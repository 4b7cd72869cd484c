# SPDX-License-Identifier: GPL-3.0-or-later
"""A comparison is shown as one HTML page that loads nothing and runs no script."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any

from .plot import colour, plot
from .results import margin

Entry = Mapping[str, Any]
_PLOTS = {
    "tokens_per_second": "Throughput, tokens/s (higher is better)",
    "ttft_ms": "Time to first token, ms (lower is better)",
    "itl_ms": "Inter-token latency, ms (lower is better)",
}
_COLUMNS = {
    "tokens_per_second": "Tokens/s",
    "ttft_ms": "First token, ms",
    "ttft_p95_ms": "First token p95, ms",
    "itl_ms": "Inter-token, ms",
    "itl_p95_ms": "Inter-token p95, ms",
}
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --quiet: light-dark(#59636e, #9ba6b2) }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin-bottom: 0 } h2 { margin-top: 2.2rem } h3 { margin: 1.6rem 0 .2rem } p { margin: .4rem 0 }
p, h1, h3 { overflow-wrap: anywhere }
small, .quiet { color: var(--quiet); font-weight: normal }
.wide { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .3rem .7rem; text-align: left; border-bottom: 1px solid var(--line) }
.number { text-align: right } .best { font-weight: 600; background: #8881 }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(18rem, 1fr)); gap: 1rem }
figure { margin: 0 } figcaption { font-weight: 600; font-size: 14px }
svg text { font-size: 12px; fill: var(--quiet) } svg .grid { stroke: var(--line) }
polyline { fill: none; stroke-width: 2 }
.key { display: inline-block; width: .75em; height: .75em; border-radius: 50%; margin-right: .4em }
pre { background: #8882; padding: .7rem 1rem; border-radius: 6px; white-space: pre-wrap; overflow-wrap: anywhere }
pre.paste { user-select: all } pre.error { background: #d55e0022 }
"""


def page(result: Entry) -> str:
    title = escape(f"Variants of {result['service']} on {result['host']}")
    measured = [entry for entry in result["variants"] if entry["levels"]]
    keys = {
        entry["name"]: f'<span class="key" style="background: {colour(position)}"></span>'
        for position, entry in enumerate(measured)
    }
    labels = {entry["name"]: keys.get(entry["name"], "") + escape(entry["name"]) for entry in result["variants"]}
    parts = [
        f'<!DOCTYPE html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style><h1>{title}</h1>',
        _aside(f"{result['model']}, {result['time']}"),
        *(_figures(measured, result["winners"], labels) if measured else ["<p>No variant could be measured.</p>"]),
        "<h2>Variants</h2>",
        *(part for entry in result["variants"] for part in _variant(entry, result, labels[entry["name"]])),
    ]
    return "\n".join([*parts, "</html>\n"])


def _figures(measured: Sequence[Entry], winners: Sequence[Entry], labels: Mapping[str, str]) -> Iterator[str]:
    yield "<h2>Highest throughput</h2>"
    yield _table(
        "<th>Concurrency<th>Winner<th class=number>Tokens/s<th>Margin",
        [
            f"<tr><td>{each['concurrency']}<td>{labels[each['variant']]}"
            f"<td class=number>{_number(each['tokens_per_second'])}<td>{escape(margin(each))}"
            for each in winners
        ],
    )
    first = measured[0]["levels"][0]
    yield "<h2>By concurrency</h2><p>" + " &emsp; ".join(labels[entry["name"]] for entry in measured) + "</p>"
    yield (
        f'<p class="quiet">Prompts of about {first["input_tokens"]:,} tokens, answers of {first["output_tokens"]:,}. '
        "Each figure is the median of the rounds; bars and brackets run from the lowest round to the highest.</p>"
    )
    yield '<div class="plots">'
    for figure, title in _PLOTS.items():
        yield f"<figure><figcaption>{title}</figcaption>{plot(measured, figure, title)}</figure>"
    yield "</div>"
    rows = [
        ("<tr class=best>" if entry["name"] == winner["variant"] else "<tr>")
        + f"<td>{level['concurrency']}<td>{labels[entry['name']]}"
        + (" <small>(the client may have been the limit)</small>" if level["client_bound"] else "")
        + "".join(_cell(level[figure]) for figure in _COLUMNS)
        for winner in winners
        for entry in measured
        for level in entry["levels"]
        if level["concurrency"] == winner["concurrency"]
    ]
    yield _table("<th>Concurrency<th>Variant" + "".join(f"<th class=number>{name}" for name in _COLUMNS.values()), rows)


def _variant(entry: Entry, result: Entry, label: str) -> Iterator[str]:
    won = [str(each["concurrency"]) for each in result["winners"] if each["variant"] == entry["name"]]
    standing = f"failed to {entry['stage']}" if "error" in entry else f"wins at {', '.join(won)}" if won else ""
    yield f"<h3>{label} <small>{standing}</small></h3>"
    if "error" in entry:
        yield f'<pre class="error">{escape(entry["error"])}</pre>'
    for check in entry["checks"]:
        if check["status"] != "passed" or check["name"] in ("kv_pool", "speculation"):
            yield _aside(f"{check['name']} {check['status']}: {check['message']}")
    if not entry["yaml"]:
        yield "<p>The service as the inventory has it.</p>"
    elif "error" not in entry:
        yield f"<p>To keep it, replace these options of <code>{escape(result['service'])}</code> in the inventory:</p>"
        yield f'<pre class="paste">{escape(entry["yaml"])}</pre>'


def _aside(text: str) -> str:
    return f'<p class="quiet">{escape(text)}</p>'


def _table(head: str, rows: Sequence[str]) -> str:
    return f'<div class="wide"><table><thead><tr>{head}<tbody>{"".join(rows)}</table></div>'


def _cell(spread: Entry) -> str:
    median, low, high = (_number(spread[name]) for name in ("median", "low", "high"))
    return f"<td class=number>{median} <small>({low}&ndash;{high})</small>"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
