# SPDX-License-Identifier: GPL-3.0-or-later
"""A server is started with these flags, variables and signals, and its flags tell these things about it."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import _values
from .._errors import Refused
from .._secrets import holds_secret
from .._systemd.syntax import Directive
from .flags import WELL_KNOWN, Flags, Grammar, argv, full_name, interpret, is_secret, number, value_of

MODEL, API_KEY, GATE, CONFIG = "model-path", "api-key", "gated-launch-port", "config"
PARSERS = {"reasoning-parser": "reasoning_parser", "tool-call-parser": "tool_call_parser"}
OPTION_OF_FLAG = {MODEL: "model", "host": "host", "port": "port", **PARSERS, API_KEY: "api_key"}
# Only SIGINT closes the listener, and only the main process may get it, or streams are cut.
STOPPING = {"KillSignal": "SIGINT", "KillMode": "mixed"}
# SGLang exits with either status after a requested stop.
GOOD_EXITS = "1 130"
KEY_FILTER = Directive("Service", "LogFilterPatterns", "~server_args=")
_DRAFT, _METRICS, _SERVED_NAME = "speculative-draft-model-path", "enable-metrics", "served-model-name"


def resolve(options: Mapping[str, Any], args: Mapping[str, Any], grammar: Grammar) -> tuple[Flags, Flags]:
    """Turn a service's options and `args` into its flags and, apart from them, its keys."""
    given = interpret(args, grammar)
    for name in given:
        # SGLang's own `auto` can only be asked for here.
        if name in OPTION_OF_FLAG and not (name in PARSERS and given[name] == ["auto"]):
            raise Refused(f"--{name} does not belong in args: set the service's option {OPTION_OF_FLAG[name]}")
        if name in (GATE, CONFIG, "help"):
            raise Refused(f"--{name} cannot be used in args; the rollout needs it for itself")
    flags = {flag: [str(options[option])] for flag, option in OPTION_OF_FLAG.items() if options[option]} | given
    keys = {name: words for name, words in flags.items() if words and is_secret(name)}
    if dashed := [name for name, words in keys.items() if any(word.startswith("-") for word in words)]:
        raise Refused(f"SGLang cannot read a --{dashed[0]} that starts with a dash")
    if empty := [name for name, words in keys.items() if not all(word.strip() for word in words)]:
        raise Refused(f"--{empty[0]} is empty, as from a variable that is not set: give it a value, or leave it out")
    if options["metrics"] and is_unset(_METRICS, args, grammar):
        flags[_METRICS] = []
    return {name: words for name, words in flags.items() if name not in keys}, keys


def is_unset(flag: str, args: Mapping[str, Any], grammar: Grammar) -> bool:
    """Tell whether this SGLang has the flag, and the operator has left it open."""
    return flag in grammar.keys() - {full_name(name, grammar) for name in args}


def private(flags: Flags) -> Flags:
    """Select the flags with a secret in a URL or JSON. They stay off the command line but, unlike keys, roll back."""
    return {name: words for name, words in flags.items() if any(map(holds_secret, words))}


def launch(python: str, flags: Flags, grammar: Grammar) -> list[str]:
    public = {name: words for name, words in flags.items() if name not in private(flags)}
    return [python, "-m", "sglang.launch_server", *argv(public, grammar)]


def without_gate(command: list[str]) -> tuple[list[str], int | None]:
    """Split a running server's command line from the port of the gate that it was started with."""
    return (command[:-2], int(command[-1])) if command[-2:-1] == [f"--{GATE}"] else (command, None)


def keys_text(keys: Flags) -> str:
    """Write the file for --config. SGLang reads YAML, of which JSON is a part."""
    values = {name: words[0] if len(words) == 1 else words for name, words in keys.items()}
    return json.dumps(values, ensure_ascii=False) + "\n"


def logs_its_keys(version: str) -> bool:
    return version.startswith("0.")


def has_several_front_ends(flags: Flags) -> bool:
    return number(flags, "tokenizer-worker-num", 1) > 1


def version_objections(version: str, flags: Flags) -> list[str]:
    """Name what this release would refuse only after it has loaded the weights."""
    if version.startswith("0.") and API_KEY in flags and has_several_front_ends(flags):
        return ["before 1.0, --tokenizer-worker-num above 1 cannot be combined with an api_key."]
    return []


def cache_variables(folder: Path) -> dict[str, str]:
    return {
        "SGLANG_CACHE_DIR": f"{folder}/kernels",
        "SGLANG_JIT_CACHE_DIR": f"{folder}/kernels/jit",
        "TORCH_EXTENSIONS_DIR": f"{folder}/kernels/torch",
        "TVM_FFI_CACHE_DIR": f"{folder}/kernels/tvm",
    }


def stale_lock_removal(folder: str) -> list[str]:
    """A build that was killed leaves a lock file, on which the next start would wait for ever."""
    return ["find", folder, "-type", "f", "(", "-name", "lock", "-o", "-name", "*.lock", ")", "-delete"]


def address(flags: Flags) -> tuple[str, int]:
    return value_of(flags, "host") or _values.SERVICE_HOST, int(value_of(flags, "port") or _values.SERVICE_PORT)


def url(flags: Flags, host: str, port: int) -> str:
    return _values.url(host, port, "https" if "ssl-certfile" in flags else "http")


def certain_gpus(flags: Flags, visible: Sequence[str]) -> list[str]:
    """Return the GPUs that a server occupies whatever its flags turn out to mean."""
    return [] if "base-gpu-id" in flags else list(visible[:1])


def models(flags: Flags) -> list[str]:
    return [flags[name][0] for name in (MODEL, _DRAFT) if flags.get(name)]


def model_revisions(flags: Flags, model: str, revision: str | None) -> list[tuple[str, str | None]]:
    """Pair the model and its draft with the revisions that are asked for."""
    draft = value_of(flags, _DRAFT) or "", value_of(flags, "speculative-draft-model-revision")
    return [(model, revision or value_of(flags, "revision")), draft]


def with_model_folders(flags: Flags, folders: Mapping[str, str], grammar: Grammar) -> Flags:
    """Put the real folders in the place of model ids and links. Clients go on asking for the name that they know."""
    keeps_name = flags[MODEL][0] in folders and _SERVED_NAME in (grammar or WELL_KNOWN)
    named = {_SERVED_NAME: flags.get(_SERVED_NAME, flags[MODEL])} if keeps_name else {}
    local = {name: [folders[flags[name][0]]] for name in (MODEL, _DRAFT) if value_of(flags, name) in folders}
    return flags | named | local


def served_name(flags: Flags, model: str) -> str:
    return value_of(flags, _SERVED_NAME) or model


def chat_template(flags: Flags) -> Path | None:
    path = Path(value_of(flags, "chat-template") or "")
    return path if path.is_file() else None


def parsers(flags: Flags) -> dict[str, str | None]:
    return {option: value_of(flags, flag) for flag, option in PARSERS.items()}


def speculation(flags: Flags) -> str | None:
    return value_of(flags, "speculative-algorithm")
