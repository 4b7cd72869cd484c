# SPDX-License-Identifier: GPL-3.0-or-later
"""A unit's configuration is read as systemd has loaded it."""

from __future__ import annotations

import json
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any

from .._commands import run
from .._errors import Refused
from .._host.processes import variables
from . import control

_KEY = re.compile(r"^[ \t]*([A-Z][A-Za-z0-9]*)[ \t]*=", re.MULTILINE)
# systemd gives each start other values of these.
_PER_START = ("INVOCATION_ID", "SYSTEMD_EXEC_PID", "JOURNAL_STREAM", "MEMORY_PRESSURE_WATCH")
_PRINT_ENVIRONMENT = "import json; print(json.dumps(open('/proc/self/environ', newline='').read()))"


class Configuration:
    def __init__(self, unit: str) -> None:
        self.shown: dict[str, list[str]] = {}
        for line in control.systemctl("show", "--all", "--", unit).split("\n"):
            name, _equals, value = line.partition("=")
            self.shown.setdefault(name, []).append(value)
        self.unit = self.value("Id")

    def value(self, name: str) -> str:
        return self.shown.get(name, [""])[0]

    def exact(self, name: str, interface: str = "Service") -> Any:
        """Return a property with its structure, which `systemctl show` flattens."""
        label = re.sub(r"^\d|[^A-Za-z0-9]", lambda found: f"_{ord(found[0]):02x}", self.unit)
        target = ["org.freedesktop.systemd1", f"/org/freedesktop/systemd1/unit/{label}"]
        reply = run(["busctl", "--json=short", "get-property", *target, f"org.freedesktop.systemd1.{interface}", name])
        return json.loads(reply.stdout)["data"]

    def commands(self, directive: str) -> list[tuple[list[str], list[str]]]:
        """Return each command's words, with specifiers but not variables resolved, and its flags."""
        lines = self.exact(f"{directive}Ex") if self.value(directive) else []
        return [([line[0] if line[1][0].startswith("/") else line[1][0], *line[1][1:]], line[2]) for line in lines]

    @cached_property
    def files(self) -> list[str]:
        """List its own files, without the drop-ins that every service has."""
        drop_ins = [path for path in self.exact("DropInPaths", "Unit") if "/service.d/" not in path]
        return [self.value("FragmentPath"), *drop_ins]

    @cached_property
    def environment(self) -> dict[str, str]:
        """Return what its next start would be given."""
        env = variables(self.exact("Environment"))
        if files := self.exact("EnvironmentFiles"):
            given = _environment_with(files).items() - _environment_with([]).items()
            env |= {name: value for name, value in given if name not in _PER_START}
        unset = self.exact("UnsetEnvironment")
        return {name: value for name, value in env.items() if name not in unset and f"{name}={value}" not in unset}

    def argv(self) -> list[str]:
        """Return what its next start would run."""
        commands = self.commands("ExecStart")
        if len(commands) != 1:
            raise Refused(f"it has {len(commands)} ExecStart lines")
        words, flags = commands[0]
        if "no-env-expand" in flags:
            return words
        return [words[0], *(expanded for word in words[1:] for expanded in expand(word, self.environment))]


def expand(word: str, env: Mapping[str, str]) -> list[str]:
    """In systemd, $NAME alone is split into words, ${NAME} is not, and $$ is a dollar."""
    if not re.match(r"\$[^{$]", word):
        return [re.sub(r"\$\$|\$\{(\w+)\}", lambda found: env.get(found[1], "") if found[1] else "$", word)]
    value = env.get(word[1:], "")
    try:
        if "\\" not in value:
            return shlex.split(value)
    except ValueError:
        pass
    raise Refused(f"only a running process can tell how {word} is split into words: start the unit first")


def keys_in(text: str) -> list[str]:
    """List the directives that a text mentions."""
    return [key for key in dict.fromkeys(_KEY.findall(text)) if key in sections()]


@cache
def sections() -> dict[str, str]:
    """Map every directive that this systemd knows for a service to its section."""
    listing = run(["/lib/systemd/systemd", "--dump-configuration-items"]).stdout
    blocks = re.findall(r"^\[(Unit|Service)\]\n([^\[]*?)(?=^\[|\Z)", re.sub(r"=.*", "=", listing), re.MULTILINE)
    return {key: section for section, block in blocks for key in _KEY.findall(block)}


def _environment_with(files: Sequence[Sequence[Any]]) -> dict[str, str]:
    # systemd reads the files itself, for a program that only prints what it got.
    options = [f"--property=EnvironmentFile={'-' * optional}{path}" for path, optional in files]
    argv = ["systemd-run", "--quiet", "--pipe", "--collect", *options, sys.executable, "-ISc", _PRINT_ENVIRONMENT]
    printed = run(argv, check=False).stdout
    if not printed:
        raise Refused("one of its environment files cannot be read")
    return variables(json.loads(printed).split("\0")[:-1])
