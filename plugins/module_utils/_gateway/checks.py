# SPDX-License-Identifier: GPL-3.0-or-later
"""The checks that a gateway can spoil. Apart, since the controller compiles what it imports anew for each task."""

from __future__ import annotations

THROUGH_GATEWAY = ("generation", "reasoning", "reasoning_streamed", "tool_calls", "tool_calls_streamed", "tool_result")
