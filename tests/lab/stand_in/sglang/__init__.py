# SPDX-License-Identifier: GPL-3.0-or-later
"""A stand-in for SGLang: the same command line, log, gate and endpoints in outline, and no model."""

from __future__ import annotations

from importlib.metadata import version

__version__ = version("sglang")
