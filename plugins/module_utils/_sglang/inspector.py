# SPDX-License-Identifier: GPL-3.0-or-later
"""This runs in the service's interpreter, as its user. It reports SGLang's grammar, then judges a command line.

The exchange is JSON lines on standard input and output, which keeps keys out of the process list.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import json
import os
import site
import sys
import traceback
from typing import Any


def grammar_of(parser: argparse.ArgumentParser) -> dict[str, dict[str, Any]]:
    grammar = {}
    for action in parser._actions:
        spellings = [option[2:] for option in action.option_strings if option.startswith("--")]
        by_destination = action.dest.replace("_", "-")
        for spelling in spellings:
            name = by_destination if by_destination in spellings else spellings[0]
            rule = {
                "name": None if spelling in (name, f"no-{name}") else name,
                "takes": _takes(action),
                "type": {None: None, str: None, int: "int", float: "float"}.get(_hashable(action.type), "custom"),
                "choices": [str(choice) for choice in action.choices or ()],
                "deprecated": _deprecation(action),
                "removed": getattr(action, "error_message", None),
            }
            grammar[spelling] = {key: value for key, value in rule.items() if value}
    return grammar


def _deprecation(action: argparse.Action) -> str | None:
    if not type(action).__name__.startswith("Deprecated") or getattr(action, "error_message", None):
        return None
    successor = getattr(action, "new_flag", None)
    return f"is deprecated; use {successor}" if successor else "is deprecated, or has no effect"


def _retired_variables() -> dict[str, dict[str, str]]:
    """Read SGLang's own lists. It would stop at the first variable that it refuses."""
    registry = sys.modules.get("sglang.srt.environ")
    removed = dict(getattr(registry, "REMOVED_ENVS", {}))
    for name in os.environ:
        if removed and name.startswith("SGL_") and hasattr(getattr(registry, "envs", None), f"SGLANG_{name[4:]}"):
            removed.setdefault(name, f"use SGLANG_{name[4:]}")
    refused = {name: f"the variable {name} was removed; {removed[name]}." for name in os.environ if name in removed}
    deprecated = getattr(registry, "_DEPRECATED_ENVS", {})
    advice = {name: _advice(deprecated[name]) for name in os.environ if name in deprecated}
    return {"refused_variables": refused, "advice": advice}


def _advice(entry: Any) -> str:
    successor = getattr(entry, "replacement", None)
    return f"Use {successor}." if successor else getattr(entry, "note", None) or ""


def _hashable(converter: Any) -> Any:
    return converter if converter is None or isinstance(converter, type) else "function"


def _takes(action: argparse.Action) -> str | None:
    if action.nargs is None:
        return "repeats" if isinstance(action, argparse._AppendAction) else None
    return {0: "nothing", "?": "optional"}.get(action.nargs, "many")


def _judge(server_args: Any, request: dict[str, Any]) -> None:
    for path in request["readable"]:
        inside = [os.path.join(path, name) for name in os.listdir(path)] if os.path.isdir(path) else []
        for file in (path, *filter(os.path.isfile, inside)):
            if not os.access(file, os.R_OK):
                raise ValueError(f"the service's user may not read {file}")
    arguments = server_args.prepare_server_args(request["argv"])
    if getattr(arguments, "grammar_backend", None) == "outlines" and not importlib.util.find_spec("outlines_core"):
        raise ValueError(
            'grammar-backend outlines needs outlines-core, which Python 3.13 lacks: set python_version: "3.12"'
        )
    if request["resolve"]:
        # Before 0.5.23 the constructor resolves.
        getattr(arguments, "resolve_once", lambda: None)()
        arguments.check_server_args()


def _refuse(_parser: argparse.ArgumentParser, message: str) -> None:
    raise ValueError(message)


def main() -> None:
    # Whatever SGLang prints goes to standard error.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    argparse.ArgumentParser.error = _refuse  # type: ignore[method-assign,assignment]
    try:
        sglang = importlib.import_module("sglang")
        server_args = importlib.import_module("sglang.srt.server_args")
        if importlib.util.find_spec("sglang.srt.plugins"):
            importlib.import_module("sglang.srt.plugins").load_plugins()
        parser = argparse.ArgumentParser()
        server_args.ServerArgs.add_cli_args(parser)
        folders = [sglang.__path__[0], *filter(os.path.isdir, site.getsitepackages())]
        facts = {"version": sglang.__version__, "folders": folders, "grammar": grammar_of(parser)}
        replies.write(json.dumps({**facts, **_retired_variables()}) + "\n")
        _judge(server_args, json.loads(sys.stdin.readline()))
        replies.write("{}\n")
    except Exception as error:
        replies.write(json.dumps({"error": _explain(error)}) + "\n")
    # Tearing torch down would take two seconds.
    os._exit(0)


def _explain(error: Exception) -> str:
    if isinstance(error, ValueError):
        return str(error)
    # A bare assertion says nothing but its own source line.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {str(error) or frame.line}"


if __name__ == "__main__":
    main()
