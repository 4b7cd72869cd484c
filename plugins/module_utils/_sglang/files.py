# SPDX-License-Identifier: GPL-3.0-or-later
"""A server will read these files and folders, which its flags name."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from .flags import Flags

_INPUT = re.compile(r"lora-paths|.*tokenizer-path|.*-template|ssl-.*|quantization-param-path|speculative-token-map")
# Of any other flag, such as a fork's, only a file's type tells that it is read.
_READ_TYPES = re.compile(r"\.(jinja2?|j2|json|ya?ml|toml|pem|crt|key|pt|bin|safetensors|gguf|py|txt)$")
_OUTPUT = re.compile(r"output|dump|save|export|log|cache|trace|record|report|storage|persist|profile|-dir$|folder")


def named(flags: Flags) -> list[tuple[str, str]]:
    """Pair each flag with the absolute paths in it that are known to be read."""
    return [
        (flag, path)
        for flag, words in flags.items()
        for word in words
        for path in _paths_in(flag, word)
        if _INPUT.fullmatch(flag) or (not _OUTPUT.search(flag) and (_READ_TYPES.search(path) or os.path.isfile(path)))
    ]


def _paths_in(flag: str, word: str) -> Iterator[str]:
    if flag == "lora-paths":
        # An adapter is a path, NAME=PATH, or JSON.
        with suppress(ValueError, LookupError, TypeError):
            word = str(json.loads(word)["lora_path"])
        word = word if word.startswith("/") else word.partition("=")[2]
    if word.startswith("/") and flag not in ("served-model-name", "weight-version"):
        yield word
