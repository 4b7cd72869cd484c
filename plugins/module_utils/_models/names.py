# SPDX-License-Identifier: GPL-3.0-or-later
"""A model is named either by its Hugging Face id or by a path."""

from __future__ import annotations

import re


def is_hub_id(model: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model, re.ASCII))
