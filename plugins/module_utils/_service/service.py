# SPDX-License-Identifier: GPL-3.0-or-later
"""Host and controller read an inventory's services here, and refuse all that the text alone shows to be wrong."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from .. import _values
from .._checks.expectations import Expectations
from .._errors import Refused, about
from .._runtime.recipe import DEFAULT_VERSION, Recipe, parse_version
from .._secrets import secrets_in
from .._sglang import command
from .._sglang.flags import Flags, first_reading, is_secret
from .._systemd.syntax import Directive
from .._values import is_hub_id, present, require_passable
from . import unit_option

# "sglang-" and the name make a user name, of which Linux allows 32 characters.
_NAME = re.compile(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{0,24}(?<!\.[ab])")
_GPU = re.compile(r"\d+|(GPU|MIG)-[0-9a-fA-F-]+")


@dataclass(frozen=True)
class Policy:
    """A policy says how a service is changed and judged. None of it is a reason to restart."""

    drain_timeout: int = 120
    stall_timeout: int = 300
    standby: bool = True
    allow_kill_by_name: bool = False
    expect: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Service:
    name: str
    state: str = "started"
    model: str = ""
    model_revision: str | None = None
    version: str | None = None
    python: str | None = None
    runtime: dict[str, Any] = field(default_factory=dict)
    launcher: list[str] = field(default_factory=list)
    adopts: str | None = None
    user: str | None = None
    host: str = _values.SERVICE_HOST
    port: int = _values.SERVICE_PORT
    api_key: str | None = None
    allow_unauthenticated: bool = False
    firewall: bool = True
    reasoning_parser: str = "auto"
    tool_call_parser: str = "auto"
    args: dict[str, Any] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    gpus: list[str] | None = None
    share_gpus: bool = False
    numa_node: int | None = None
    directives: list[Directive] = field(default_factory=list)
    policy: Policy = field(default_factory=Policy)
    # This is the service as it was written, without its keys.
    entry: dict[str, Any] = field(default_factory=dict)

    @property
    def runs(self) -> bool:
        return self.state in ("started", "restarted")

    @property
    def secrets(self) -> list[str]:
        in_args = [str(value) for name, value in self.args.items() if is_secret(name) and not isinstance(value, bool)]
        return [self.api_key or "", *secrets_in(self.env), *in_args]

    @property
    def known_flags(self) -> Flags:
        return first_reading(self.args)

    @property
    def hub_models(self) -> list[tuple[str, str | None]]:
        """List the ids and revisions of the model and its draft, where they come from Hugging Face."""
        both = command.model_revisions(self.known_flags, self.model, self.model_revision)
        return [(model, revision) for model, revision in both if is_hub_id(model)]

    def recipe(self, deployed_version: str | None) -> Recipe | None:
        """Return None for the operator's own interpreter. A version that was left out stays what it was."""
        return None if self.python else Recipe.of(self.version or deployed_version or DEFAULT_VERSION, self.runtime)


def parse_all(entries: Sequence[Mapping[str, Any]], runtime: Mapping[str, Any] | None) -> list[Service]:
    """`runtime` holds the runtime options that a service has unless it says otherwise."""
    services = [parse(entry, runtime or {}) for entry in entries]
    names = [service.name for service in services]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise Refused(f"two services are named {repeated[0]}")
    return services


def parse(entry: Mapping[str, Any], runtime: Mapping[str, Any]) -> Service:
    service = read(entry, runtime)
    if service.runs:
        with about(service.name):
            if entry.get("api_key") is not None and not (service.api_key or service.allow_unauthenticated):
                raise Refused("api_key is empty, as from an unset variable. For none, set allow_unauthenticated: true")
            _require_sound(service)
    return service


def read(entry: Mapping[str, Any], runtime: Mapping[str, Any]) -> Service:
    """Read each option that is given, without asking whether they make a whole service."""
    given = present(entry)
    name = given["name"] = _values.text(given.get("name"), "a service's name")
    if not _NAME.fullmatch(name):
        raise Refused(f"each service needs a name of 1 to 25 letters, digits, '.', '-' or '_', not {name!r}")
    with about(name):
        policy = Policy(**{each.name: given.pop(each.name) for each in fields(Policy) if each.name in given})
        given = {option: _READERS[option](value) if option in _READERS else value for option, value in given.items()}
        if "python" in given and ("version" in given or present(given.get("runtime", {}))):
            raise Refused("python names your own interpreter, so version and runtime cannot be given with it")
        given["runtime"] = {**present(runtime), **present(given.get("runtime", {}))}
        given["directives"] = unit_option.parse(given.pop("unit", {}))
        return Service(policy=policy, entry=_without_keys(entry), **given)


def _require_sound(service: Service) -> None:
    if not service.model:
        raise Refused("model is required")
    if service.model_revision and not is_hub_id(service.model):
        raise Refused("model_revision applies only to a model given as a Hugging Face id")
    if not 0 < service.port < 65536:
        raise Refused(f"port {service.port} is not between 1 and 65535")
    if not (_values.is_loopback(service.host) or service.api_key or service.allow_unauthenticated):
        raise Refused(f"on {service.host} anyone could use it: set api_key, or allow_unauthenticated: true")
    if service.gpus is not None and "CUDA_VISIBLE_DEVICES" in service.env:
        raise Refused("give either gpus or CUDA_VISIBLE_DEVICES, not both")
    if min(service.policy.drain_timeout, service.policy.stall_timeout) < 1:
        raise Refused("drain_timeout and stall_timeout are in seconds, and at least 1")
    Expectations.from_options(service.policy.expect)


def _without_keys(entry: Mapping[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in present(entry).items() if name not in ("api_key", "state")}
    kept |= {name: present(kept[name]) for name in ("runtime", "expect") if name in kept}
    args = {name: value for name, value in kept.get("args", {}).items() if not is_secret(name)}
    return {name: value for name, value in {**kept, "args": args}.items() if value != {}}


def _unit_name(unit: str) -> str:
    if not re.fullmatch(r"[\w:.@\\-]+", unit, re.ASCII) or unit.startswith("-"):
        raise Refused(f"adopts must be the name of a unit, not {unit!r}")
    return unit if unit.endswith(".service") else f"{unit}.service"


def _launcher(words: Sequence[str]) -> list[str]:
    # As a first word, these would be systemd's prefixes, one of which grants root.
    if words and not re.match(r"[\w/]", words[0]):
        raise Refused(f"launcher must begin with a program, not {words[0]!r}")
    return [require_passable(word, "launcher") for word in words]


def _model(model: str) -> str:
    if model.startswith("/"):
        return posixpath.normpath(require_passable(model, "model"))
    if not is_hub_id(model):
        raise Refused(f"model must be an absolute path or a Hugging Face id (owner/name), not {model!r}")
    return model


def _python(path: str) -> str:
    if not path.startswith("/"):
        raise Refused(f"python must be an absolute path, not {path!r}")
    return path


def _parser(name: object) -> str:
    if name is False:
        return "none"
    if not isinstance(name, str) or not name.strip():
        raise Refused(f"a parser is auto, none or a name, not {name!r}")
    return name.strip().lower() if name.strip().lower() in ("auto", "none") else name.strip()


def _env(env: Mapping[str, Any]) -> dict[str, str]:
    for name, value in env.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise Refused(f"env: {name.partition('=')[0]!r} is not a variable's name; write 'NAME: value'")
        # Such a number arrives only if the controller could not look up how it was written.
        if _values.looks_like_a_version(value) or isinstance(value, bool) or not isinstance(value, (str, int, float)):
            raise Refused(f"env: YAML read {name} as a {type(value).__name__}, not as text: put the value in quotes")
    return {name: require_passable(str(value), f"env: {name}") for name, value in env.items()}


def _gpus(gpus: Sequence[object]) -> list[str]:
    names = [str(gpu).strip() for gpu in gpus]
    if not all(map(_GPU.fullmatch, names)) or len(set(names)) < len(names):
        raise Refused(f"gpus must list different indices or UUIDs, as nvidia-smi shows them, not {gpus}")
    return names


_READERS: dict[str, Any] = {
    "model": _model,
    "model_revision": lambda revision: _values.text(revision, "model_revision") or None,
    "version": parse_version,
    "python": _python,
    "user": lambda user: user.strip() or None,
    "adopts": _unit_name,
    "launcher": _launcher,
    "host": _values.address,
    "api_key": _values.key,
    "reasoning_parser": _parser,
    "tool_call_parser": _parser,
    "args": _values.flags,
    "env": _env,
    "gpus": _gpus,
}
