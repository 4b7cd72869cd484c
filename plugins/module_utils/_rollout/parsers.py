# SPDX-License-Identifier: GPL-3.0-or-later
"""What `auto` stands for."""

from __future__ import annotations

from .._engine.flags import Grammar
from .._jobs.report import Report
from .revision import Revision
from .service import Service
from .settings import PARSERS


def kept_choices(service: Service, live: Revision | None) -> dict[str, str]:
    return dict.fromkeys(PARSERS, "none")


def choose(service: Service, live: Revision | None, model: str, grammar: Grammar, report: Report) -> dict[str, str]:
    return kept_choices(service, live)
