# SPDX-License-Identifier: GPL-3.0-or-later
"""A way of starting SGLang is turned into the inventory entry that means the same."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._commands import run
from .._errors import Refused
from .._host import accounts
from .._sglang import launch_line
from .._sglang.command import CONFIG, OPTION_OF_FLAG
from .._sglang.launch_line import LaunchLine
from .._values import SERVICE_HOST, SERVICE_PORT, is_exposed

# systemd, a shell or a rollout sets these anew at each start.
_AMBIENT = re.compile(
    r"INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|MEMORY_PRESSURE_\w+|NOTIFY_SOCKET|WATCHDOG_\w+|PIDFILE|MAINPID"
    r"|(CACHE|STATE|LOGS|RUNTIME|CONFIGURATION|CREDENTIALS)_DIRECTORY|(OLD)?PWD|SHLVL|_|USER|LOGNAME|SHELL|PS1|GPUFLEET_GATE"
)
_YAML_TO_JSON = "import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1])), sys.stdout)"


@dataclass(frozen=True)
class Start:
    line: LaunchLine
    env: Mapping[str, str]
    user: str
    folder: str


def entry_of(start: Start) -> dict[str, Any]:
    """Write the entry, which is explicit wherever a new service's default would differ."""
    if unknown := [option for option in start.line.interpreter_options if option != "-u"]:
        raise Refused(f"the interpreter is given {unknown[0]}, which cannot be carried over")
    python = _interpreter(start)
    args = start.line.args()
    if path := args.pop(CONFIG, None):
        args = _config(python, start, path) | args
    defaults = {"host": SERVICE_HOST, "port": SERVICE_PORT, "reasoning_parser": "none", "tool_call_parser": "none"}
    entry = {"model": "", "python": python, "user": start.user, **defaults}
    for flag, option in OPTION_OF_FLAG.items():
        # SGLang's own `auto` is another rule than ours.
        if flag in args and not (option.endswith("parser") and args[flag] == "auto"):
            entry[option] = args.pop(flag) if option == "port" else str(args.pop(flag))
    if not entry["model"]:
        raise Refused("its command line names no model")
    if os.path.exists(beside := os.path.join(start.folder, str(entry["model"]))):
        entry["model"] = os.path.normpath(beside)
    if is_exposed(str(entry["host"])) and "api_key" not in entry:
        entry["allow_unauthenticated"] = True
    account = accounts.find(start.user)
    env = {name: value for name, value in sorted(start.env.items()) if not _AMBIENT.fullmatch(name)}
    env = {name: value for name, value in env.items() if not (name == "HOME" and account and value == account.pw_dir)}
    return {
        **entry,
        **{name: part for name, part in (("launcher", start.line.launcher), ("args", args), ("env", env)) if part},
    }


def without_env(line: LaunchLine, env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """Move what a leading `env NAME=value` sets out of the launcher, and into the environment."""
    launcher, env = list(line.launcher), dict(env)
    if launcher and os.path.basename(launcher[0]) == "env" and not "".join(launcher[1:2]).startswith("-"):
        del launcher[0]
        while launcher and "=" in launcher[0]:
            name, _equals, value = launcher.pop(0).partition("=")
            env[name] = value
    return launcher, env


def _interpreter(start: Start) -> str:
    program = start.line.program
    found = os.path.join(start.folder, program) if "/" in program else shutil.which(program, path=start.env.get("PATH"))
    if found and os.path.basename(found) == "sglang" and os.path.isfile(found):
        with open(found, encoding="utf-8", errors="replace") as script:
            shebang = re.match(r"#!\s*(/\S*python[\d.]*)\s", script.readline(500))
        found = shebang[1] if shebang else None
    if not found or not os.path.isfile(found):
        raise Refused(f"the interpreter of {program} cannot be found")
    return os.path.normpath(found)


def _config(python: str, start: Start, path: str) -> dict[str, Any]:
    # The host's Python may have no YAML reader, but SGLang's has.
    identity = accounts.acting_as(start.user, start.env)
    reply = run([python, "-Bc", _YAML_TO_JSON, path], check=False, timeout=30, cwd=start.folder, **identity)
    if reply.returncode:
        raise Refused(f"its configuration file {path} cannot be read")
    return {launch_line.recognised(name): value for name, value in (json.loads(reply.stdout) or {}).items()}
