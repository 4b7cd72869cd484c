# SPDX-License-Identifier: GPL-3.0-or-later
"""The settings determine the gateway's flags, unit and keys."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .. import _paths, _records, _values
from .._errors import Refused
from .._runtime.recipe import Recipe
from .._secrets import has_url_credentials, is_secret_flag
from .._systemd import syntax

USER = "gpufleet-gateway"
UNIT = f"{USER}.service"
UNIT_FILE = _paths.UNITS / UNIT
STATE = _paths.STATE / "gateway"
CONFIG = Path("/etc", USER)
MANIFEST = CONFIG / "workers.json"
SECRETS_FILE = CONFIG / "secrets.env"
_RECORD = STATE / "settings.json"

# SMG takes its keys only as flags, so they are added inside the process.
_SECRET_FLAGS = "SECRET_FLAGS"
_PRELUDE = f"import json, os, sys, smg.launch_router as smg; sys.argv += json.loads(os.environ.pop('{_SECRET_FLAGS}'))"
_PATIENCE = "health-failure-threshold"
# A kernel's first compilation stalls /health, for which SGLang's own watchdog allows 300 s. SMG's default is 3.
_PATIENCE_ALONE, _PATIENCE_AMONG_PEERS = 30, 3
_DEFAULT_ARGS = {
    # The first attempt counts too, so a request that crashes its server reaches at most one more.
    "retry-max-retries": 2,
    "health-check-interval-secs": 10,
    _PATIENCE: _PATIENCE_ALONE,
    "worker-startup-check-interval": 1,
    "discovery-check-interval-secs": 1,
    "shutdown-grace-period-secs": 30,
    # At info, it logs two lines for every request.
    "log-level": "warn",
}
_CERTIFICATE = "tls-cert-path"
# These are recognised only under their full names.
_IN_FULL = (*_DEFAULT_ARGS, _CERTIFICATE, "tenant-api-key", "oracle-password")
_HAVE_OPTIONS = ("host", "port", "api-key", "control-plane-api-keys", "prometheus-host", "prometheus-port")
_RESERVED = ("worker-urls", "discovery-provider", "discovery-file", "service-discovery", "disable-retries", "help")


class Software(Recipe):
    """SMG's environment lies apart from the runtimes, so that their pruning never meets it."""

    @property
    def requirements(self) -> list[str]:
        return [f"smg=={self.version}"]

    @property
    def name(self) -> str:
        return f"smg-{self.version}"

    @property
    def folder(self) -> Path:
        return _paths.SOFTWARE / "gateways" / self.name


@dataclass(frozen=True)
class Settings:
    version: str
    host: str
    port: int
    metrics_host: str
    metrics_port: int
    api_key: str
    admin_key: str
    hold_seconds: int
    args: dict[str, Any]
    # While the key is being replaced, clients may also send these. The last one is to stay.
    keys_to_come: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, options: Mapping[str, Any], old: Settings | None) -> Settings:
        """Read the options. Keep a key that they lack, since the workers may still have it and must not lie open."""
        kept_key = old.keys[-1] if old and not options["allow_unauthenticated"] else ""
        kept_admin_key = old.admin_key if old else secrets.token_urlsafe(32)
        settings = cls(
            version=options["version"],
            host=_values.address(options["host"]),
            port=options["port"],
            metrics_host=_values.address(options["metrics_host"], "metrics_host"),
            metrics_port=options["metrics_port"],
            api_key=_values.key(options["api_key"]) or kept_key,
            admin_key=_values.key(options["admin_key"], "admin_key") or kept_admin_key,
            hold_seconds=options["hold_seconds"],
            args={**_DEFAULT_ARGS, **_args(options["args"])},
        )
        if not (_values.is_loopback(settings.host) or settings.api_key or options["allow_unauthenticated"]):
            raise Refused(f"on {settings.host} anyone could use the gateway: give it a key, or allow_unauthenticated")
        if settings.admin_key == settings.api_key:
            raise Refused("the admin key must differ from the clients' key, or every client could add workers")
        if settings.port == settings.metrics_port or not all(0 < port < 65536 for port in settings.ports):
            raise Refused("the gateway and its metrics need two different ports between 1 and 65535")
        if settings.hold_seconds < 1:
            raise Refused("hold_seconds must be at least 1")
        if not re.fullmatch(r"\d+(\.\d+){2}[\w.+]*", settings.version):
            raise Refused(f"version must be one release of SMG, such as 1.13.0, not {settings.version!r}")
        # A default that is new in this release waits for the gateway's next restart.
        lacking = _DEFAULT_ARGS.keys() - {*(old.args if old else ()), *_args(options["args"])}
        as_before = replace(
            settings, args={name: value for name, value in settings.args.items() if name not in lacking}
        )
        return as_before if old and as_before.files() == old.files() else settings

    @classmethod
    def load(cls) -> Settings | None:
        """Return the settings that the gateway last started with."""
        return _records.read(cls, _RECORD)

    def save(self) -> None:
        _records.write(_RECORD, self)

    @property
    def ports(self) -> dict[int, str]:
        return {self.port: self.host, self.metrics_port: self.metrics_host}

    @property
    def url(self) -> str:
        return _values.url(self.host, self.port, "https" if _CERTIFICATE in self.args else "http")

    @property
    def keys(self) -> list[str]:
        return [self.api_key, *self.keys_to_come]

    def patience(self, *, has_peers: bool) -> int | None:
        """Return the failed health checks after which a worker is given up, or None for the gateway's own limit."""
        is_ours = self.args.get(_PATIENCE, _PATIENCE_ALONE) == _PATIENCE_ALONE
        wanted = _PATIENCE_AMONG_PEERS if has_peers else _PATIENCE_ALONE
        return wanted if is_ours and wanted != self.args.get(_PATIENCE, _PATIENCE_AMONG_PEERS) else None

    @property
    def secrets(self) -> list[str]:
        return [*self.keys, self.admin_key, *(word for name in self._secret_args for word in _words(self.args[name]))]

    def command(self, *, only_parse: bool = False) -> list[str]:
        ours = {
            "host": self.host,
            "port": self.port,
            "prometheus-host": self.metrics_host,
            "prometheus-port": self.metrics_port,
            "discovery-provider": "file",
            "discovery-file": str(MANIFEST),
        }
        public = {name: value for name, value in self.args.items() if name not in self._secret_args}
        if only_parse:
            # Left out, a misspelt switch, or a value that YAML took for `false`, would pass unseen.
            public |= {name: True for name, value in self.args.items() if value is False}
        call = "smg.parse_router_args(sys.argv[1:])" if only_parse else "smg.main()"
        return [Software(self.version).python, "-I", "-c", f"{_PRELUDE}; {call}", *_argv(public | ours)]

    def environment(self) -> dict[str, str]:
        words = _argv({name: self.args[name] for name in self._secret_args})
        words += [f"--control-plane-api-keys=gpufleet:gpufleet:admin:{self.admin_key}"]
        if self.api_key:
            words += [f"--api-key={self.api_key}"]
        words += [f"--tenant-api-key=gpufleet:{key}" for key in self.keys_to_come if key not in ("", self.api_key)]
        return {_SECRET_FLAGS: json.dumps(words)}

    def files(self) -> dict[Path, str]:
        return {UNIT_FILE: self._unit(), SECRETS_FILE: syntax.environment_file(self.environment())}

    def _unit(self) -> str:
        sections = {
            "Unit": {
                "Description": "SMG gateway to SGLang servers (gpufleet.inference)",
                "Wants": "network-online.target",
                "After": "network-online.target",
                "StartLimitIntervalSec": "0",
            },
            "Service": {
                "Type": "exec",
                "User": USER,
                "EnvironmentFile": str(SECRETS_FILE),
                "ExecStart": syntax.command(self.command()),
                "Restart": "always",
                "RestartSec": "2",
                # It ends by itself after its grace period.
                "TimeoutStopSec": str(int(self.args["shutdown-grace-period-secs"]) + 15),
                "SyslogIdentifier": USER,
                "LimitNOFILE": "65536",
                "AmbientCapabilities": "CAP_NET_BIND_SERVICE" if min(self.ports) < 1024 else "",
                "NoNewPrivileges": "yes",
            },
            "Install": {"WantedBy": "multi-user.target"},
        }
        return syntax.unit(each for name in sections for each in syntax.section(name, **sections[name]) if each.value)

    @property
    def _secret_args(self) -> list[str]:
        return [name for name, value in self.args.items() if is_secret_flag(name) or has_url_credentials(str(value))]


def _args(written: Mapping[str, Any]) -> dict[str, Any]:
    args = _values.flags(written, dashed=True)
    for name, value in args.items():
        # argparse takes any unambiguous beginning for the whole name.
        if clash := [flag for flag in (*_HAVE_OPTIONS, *_RESERVED) if flag.startswith(name)]:
            reason = "has an option of its own" if clash[0] in _HAVE_OPTIONS else "is not available"
            raise Refused(f"args: --{clash[0]} {reason}")
        if meant := [flag for flag in _IN_FULL if flag.startswith(name) and flag != name]:
            raise Refused(f"args: write {name} in full, as {meant[0]}")
        if isinstance(_DEFAULT_ARGS.get(name), int) and not re.fullmatch("[0-9]+", str(value)):
            raise Refused(f"args: {name} must be a whole number")
        if any(isinstance(item, dict | list) for item in _items(value)):
            raise Refused(f"args: {name} takes a value or a list of values; write pairs as 'KEY=VALUE'")
    # No flag of SMG takes these words as its value.
    return {name: {"true": True, "false": False}.get(str(value).lower(), value) for name, value in args.items()}


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _words(value: Any) -> list[str]:
    return [] if isinstance(value, bool) else [str(item) for item in _items(value)]


def _argv(flags: Mapping[str, Any]) -> list[str]:
    return [word for name in sorted(flags) if flags[name] is not False for word in (f"--{name}", *_words(flags[name]))]
