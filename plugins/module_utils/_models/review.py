# SPDX-License-Identifier: GPL-3.0-or-later
"""Everything that a service's models and flags can be seen to get wrong before a start."""

from __future__ import annotations

from pathlib import Path

from .._engine.flags import Flags
from .._errors import Refused
from .checkpoint import Model, inspect, read_model
from .fit import Hardware, assess

# Other loaders take their weights from elsewhere, or in a layout of their own.
_FROM_THE_FOLDER = ("auto", "safetensors", "pt", "fastsafetensors", "instanttensor", "runai_streamer", "mistral")


def review(flags: Flags, hardware: Hardware) -> list[str]:
    """Refuses what cannot work and returns warnings. A model that is no local folder is left to SGLang."""
    model = _local(flags, "model-path", "load-format")
    draft = _local(flags, "speculative-draft-model-path", "speculative-draft-load-format")
    findings = assess(model, draft, flags, hardware) if model else []
    if certain := [finding.message for finding in findings if finding.certain]:
        raise Refused("; ".join(certain))
    return [finding.message for finding in findings]


def _local(flags: Flags, path_flag: str, format_flag: str) -> Model | None:
    path = Path("".join(flags.get(path_flag, [])))
    if not path.is_absolute() or path.is_file():
        return None
    loader = "".join(flags.get(format_flag) or flags.get("load-format") or ["auto"])
    return inspect(path) if loader in _FROM_THE_FOLDER else read_model(path)
