# SPDX-License-Identifier: GPL-3.0-or-later
"""Servers and gateways read text, addresses, keys and flags as people write them."""

from __future__ import annotations

import ipaddress
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ._errors import Refused

# A service listens here unless told otherwise, as SGLang itself does.
SERVICE_HOST = "127.0.0.1"
SERVICE_PORT = 30000
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_NONCHARACTERS = "".join(chr(plane << 16 | last) for plane in range(17) for last in (0xFFFE, 0xFFFF))
_UNPASSABLE = re.compile(f"[\0\ud800-\udfff\ufdd0-\ufdef{_NONCHARACTERS}]")
# The kernel passes no longer argument or variable (MAX_ARG_STRLEN), name included.
LONGEST_VALUE = 128_000


def require_passable(text: str, what: str) -> str:
    if found := _UNPASSABLE.search(text):
        raise Refused(f"{what} contains U+{ord(found[0]):04X}, which systemd cannot pass to a process")
    if len(text.encode()) > LONGEST_VALUE:
        raise Refused(f"{what} is longer than {LONGEST_VALUE} bytes, which Linux cannot pass to a process")
    return text


def address(host: str, option: str = "host") -> str:
    try:
        return str(ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[] ")))
    except ValueError:
        raise Refused(f"{option} must be an IP address of this host, or 0.0.0.0 for all, not {host!r}") from None


def url(host: str, port: int, scheme: str = "http") -> str:
    """Return the address at which a listener is reached from its own host."""
    host = _LOOPBACK_OF.get(host, host)
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def is_loopback(host: str) -> bool:
    return ipaddress.ip_address(host).is_loopback


def is_exposed(host: str) -> bool:
    """A hand-written unit may give a name."""
    with suppress(ValueError):
        return not is_loopback(host)
    return host != "localhost"


def text(written: object, option: str) -> str:
    """YAML reads 1.10 as 1.1, 0123 as 83 and `no` as false, and what was typed cannot be told afterwards."""
    if not isinstance(written, str | None):
        raise Refused(f"YAML did not read {option} as text: put it in quotes")
    # A vaulted value or a file's contents often end in a newline.
    return (written or "").strip()


def looks_like_a_version(value: object) -> bool:
    return isinstance(value, float) and value >= 1


def key(written: object, option: str = "api_key") -> str | None:
    found = text(written, option)
    if not re.fullmatch(r"([!-,.-~][ -~]*)?", found):
        raise Refused(f"{option} must be printable ASCII and must not start with a dash")
    return found or None


def flags(args: Mapping[str, Any], *, dashed: bool = False) -> dict[str, Any]:
    """Return the flags by their bare names, in which `dashed` also replaces the underscores."""
    cleaned: dict[str, Any] = {}
    for written, value in args.items():
        name = (written.replace("_", "-") if dashed else written).strip().lstrip("-")
        if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
            raise Refused(f"args: {re.split('[ =]', written)[0]!r}... is not a flag's name; write 'name: value'")
        if value is None:
            raise Refused(f"args: {name} has no value; for a switch write '{name}: true'")
        require_passable(_text_in(value), f"args: {name}")
        if cleaned.setdefault(name, value) != value:
            raise Refused(f"args sets --{name} twice, with different values")
    return cleaned


def _text_in(value: Any) -> str:
    items = value if isinstance(value, list) else [value]
    return "".join(item if isinstance(item, str) else json.dumps(item, ensure_ascii=False) for item in items)


def is_hub_id(model: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model, re.ASCII))


def present(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
