# SPDX-License-Identifier: GPL-3.0-or-later
"""Errors whose text is meant for the operator."""

from __future__ import annotations


class Failure(Exception):
    """Something went wrong, and the message says what."""


class Refused(Failure):
    """A mistake found before anything was touched."""
