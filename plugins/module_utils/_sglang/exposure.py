# SPDX-License-Identifier: GPL-3.0-or-later
"""A server is closed to all but its clients, unless its flags say that it has peers."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .flags import Flags, number

# SGLang reads it since 1.0. Earlier releases would show it to every client, at /server_info.
ADMIN_KEY_VARIABLE = "SGLANG_ADMIN_API_KEY"
_FOR_PEERS = re.compile(
    r"use-ray|grpc-(port|mode)|kv-events-config|hicache-storage-backend|enable-lmcache|load-publish-endpoint"
    r"|(encoder|language)-only|engine-info-bootstrap-port|(remote-instance|decoupled-spec|elastic-ep)-.*"
)


def flag_for_peers(flags: Flags) -> str | None:
    """Name a flag with which other hosts may have to reach more of the server than its API."""
    if number(flags, "nnodes", 1) > 1:
        return "nnodes"
    if flags.get("disaggregation-mode", ["null"]) != ["null"]:
        return "disaggregation-mode"
    return next(filter(_FOR_PEERS.fullmatch, flags), None)


def takes_an_admin_key(flags: Flags, env: Mapping[str, str]) -> bool:
    """SGLang refuses any key beside its native gRPC."""
    return "grpc-port" not in flags and "SGLANG_GRPC_PORT" not in env
