# SPDX-License-Identifier: GPL-3.0-or-later
"""Secrets are recognised here, and kept out of text."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

HIDDEN = "********"
_SECRET_FLAG = re.compile(r"(^|-)(keys?|key-b|password|secret|(hf|api|auth|access)-token)$")
# SGLang's own variables count a model's tokens.
_SECRET_VARIABLE = re.compile(
    r"SECRET|PASSW|CREDENTIAL|AUTHORIZATION|KEYS?\d*(_|$)|(^|_)(AUTH|HEADERS)(_|$)|TOKEN$|^(?!SGLANG_).*TOKEN(?!S|IZ)",
    re.I,
)
_SECRET_JSON_FIELD = re.compile(
    r'("[^"]*(?:password|secret[^"]{0,100}|(?:api|access|auth|hf)_?(?:key|token))"\s*:\s*")(?:[^"\\]|\\.)+', re.I
)
_BEARER_TOKEN = re.compile(r"(?<=Bearer )(?!\$)[^\s\"'\\]{8,}")
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+(?=@)")
# A shorter secret is hidden only as a whole word, or it would shred every message.
_DISTINCTIVE_LENGTH = 8
# Programs act on these fields of a result, so they stay whole even where a secret is the same word.
IDENTIFIERS = (
    *("name", "service", "pending", "unit", "url", "version", "python", "job", "variant", "runner_up"),
    *("operation", "action", "handover", "state", "status", "stage", "phase", "verification"),
)
_SWITCH_VALUES = ("0", "1", "true", "false")


def is_secret_flag(name: str) -> bool:
    return bool(_SECRET_FLAG.search(name.replace("_", "-")))


def is_secret_variable(name: str) -> bool:
    return bool(_SECRET_VARIABLE.search(name))


def secrets_in(env: Mapping[str, Any]) -> list[str]:
    values = (str(value) for name, value in env.items() if is_secret_variable(name))
    return [value for value in values if value.lower() not in _SWITCH_VALUES]


def without_assigned_secrets(line: str, is_secret: Callable[[str], bool] = is_secret_flag) -> str:
    """Cut a line of someone's unit file off at the first secret that it names."""
    for found in re.finditer(r"--([\w-]+)[ =]|(\w+)=", line):
        if is_secret(found[1]) if found[1] else is_secret_variable(found[2]):
            return line[: found.end()] + HIDDEN
    return line


def without_echoed_value(complaint: str) -> str:
    """Ansible quotes a wrongly nested option whole, with any key in it."""
    return re.sub(r"Value '.*' in the sub parameter field", "Each entry of", complaint, flags=re.DOTALL).replace(
        "must be a list, not 'list'", "must be a mapping, not a list"
    )


def holds_secret(text: str) -> bool:
    """Look in URLs, headers and the fields of JSON."""
    return bool(Redactor()(text) != text)


def has_url_credentials(text: str) -> bool:
    return any(":" in found or text.startswith("http") for found in _URL_CREDENTIALS.findall(text))


class Redactor:
    def __init__(self) -> None:
        self._patterns: dict[str, re.Pattern[str]] = {}

    def add(self, secrets: Iterable[str]) -> None:
        for secret in filter(None, secrets):
            for form in (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1]):
                literal = re.escape(form)
                whole_word = rf"(?<![\w.-]){literal}(?![\w-]|\.\w)"
                self._patterns[form] = re.compile(literal if len(secret) >= _DISTINCTIVE_LENGTH else whole_word)

    def __call__(self, value: Any, keep: Collection[str] = ()) -> Any:
        """Copy text or JSON-like data without the secrets, except in the fields named in `keep`."""
        if isinstance(value, dict):
            return {key: item if key in keep else self(item, keep) for key, item in value.items()}
        if isinstance(value, list):
            return [self(item, keep) for item in value]
        if not isinstance(value, str):
            return value
        for form in sorted(self._patterns, key=len, reverse=True):
            value = self._patterns[form].sub(HIDDEN, value)
        value = _BEARER_TOKEN.sub(HIDDEN, _URL_CREDENTIALS.sub(HIDDEN, value))
        return _SECRET_JSON_FIELD.sub(rf"\g<1>{HIDDEN}", value)
