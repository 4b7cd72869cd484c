# SPDX-License-Identifier: GPL-3.0-or-later
"""Measure the collection beside a conventional playbook, and write build/bench.json."""

from __future__ import annotations

import argparse
import json
import sys
from collections import defaultdict
from typing import Any

from lab.deployment import Machine
from lab.hosts import Host
from lab.layout import BUILD
from lab.processes import LabError

from . import fleet, scale
from .cases import CASES, Case
from .contenders import deploy_both
from .summary import summary, table

_RESULTS = BUILD / "bench.json"
_NAMES = [*CASES, "fleet"]


def measure(case: Case, rounds: int) -> dict[str, dict[str, Any]]:
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    services = case.services()
    host = Host("bench").create()
    try:
        contenders = deploy_both(Machine(host), services)
        for number in range(rounds):
            for contender in reversed(contenders) if number % 2 else contenders:
                with contender.turn(services):
                    measured = case.measure(contender, services, number)
                for name, seconds in measured.items():
                    print(f"  {name}, round {number + 1}, {contender.name}: {seconds:.2f} s", flush=True)
                    samples[name][contender.name].append(round(seconds, 3))
    finally:
        host.remove()
    return {name: summary(sides) for name, sides in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench BENCH=...", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(_NAMES)}; by default all")
    parser.add_argument("--scale", action="store_true", help="instead, time each playbook and module at two sizes")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if set(arguments.cases) - set(_NAMES) or arguments.rounds < 1:
        parser.error(f"the cases are {', '.join(_NAMES)}, and there is at least one round")

    if arguments.scale:
        print(f"\n{scale.table(scale.measure(arguments.rounds))}")
        return
    results: dict[str, dict[str, Any]] = {}
    for name in arguments.cases or _NAMES:
        print(f"Measuring {name}", flush=True)
        try:
            if name == "fleet":
                results |= {case: summary(sides) for case, sides in fleet.measure(arguments.rounds).items()}
            else:
                results |= measure(CASES[name], arguments.rounds)
        except LabError as error:
            sys.exit(f"bench: {error}")
        _RESULTS.write_text(json.dumps(results, indent=2) + "\n")
    print(f"\n{table(results)}\n\nWritten to {_RESULTS}")


if __name__ == "__main__":
    main()
