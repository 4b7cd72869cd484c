# SPDX-License-Identifier: GPL-3.0-or-later
"""A module reaches a running server through these options."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  url:
    description:
      - The server or gateway, as seen from the managed host, with or without C(/v1). Its first model is asked.
      - Proxies are not used and redirects not followed.
    type: str
    default: http://127.0.0.1:30000
  api_key:
    description: The server's API key. White space around it is dropped.
    type: str
  timeout:
    description: Seconds that one request may take.
    type: float
    default: 180
  validate_certs:
    description: Whether to check the certificate of an HTTPS address.
    type: bool
    default: true
"""
