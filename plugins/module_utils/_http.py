# SPDX-License-Identifier: GPL-3.0-or-later
"""This client talks to one server without proxies or redirects, and within bounds on time and size."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ._errors import Failure, Refused
from ._secrets import HIDDEN

if TYPE_CHECKING:
    import ssl
    from http.client import HTTPResponse

DEFAULT_TIMEOUT = 180.0
MAX_RESPONSE_BYTES = 16 * 2**20
_ERROR_BYTES = 4096


class RequestFailed(Failure):
    """A request brought no usable answer."""


class TimedOut(RequestFailed):
    pass


class HttpError(RequestFailed):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """`timeout` bounds each silence, and no read begins later than that after the request was sent."""

    def __init__(
        self, url: str, api_key: str | None = None, timeout: float = DEFAULT_TIMEOUT, validate_certs: bool = True
    ) -> None:
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise Refused("the API key has a character that an HTTP header cannot carry")
        if timeout <= 0:
            raise Refused("timeout must be above 0")
        self.url = _base_url(url)
        self.timeout = timeout
        self.has_key = bool(api_key)
        self._api_key = api_key
        self._validate_certs = validate_certs

    def without_key(self) -> Client:
        return Client(self.url, None, self.timeout, self._validate_certs)

    def status(self, path: str, method: str = "GET", timeout: float = 5.0) -> int | None:
        """Return the HTTP status, or None when there is no answer."""
        try:
            with self._open(method, path, None, timeout) as response:
                return response.status
        except HttpError as error:
            return error.status
        except RequestFailed:
            return None

    def get(self, path: str, timeout: float | None = None) -> dict[str, Any]:
        return self._object(path, b"".join(self._chunks("GET", path, None, timeout or self.timeout)))

    def post(self, path: str, body: dict[str, Any], timeout: float | None = None) -> dict[str, Any]:
        return self._object(path, b"".join(self._chunks("POST", path, body, timeout or self.timeout)))

    def post_for_list(self, path: str, body: dict[str, Any]) -> list[Any]:
        raw = b"".join(self._chunks("POST", path, body, self.timeout))
        return list(self._object(path, b'{"list": ' + raw + b"}")["list"])

    def with_timeout(self, timeout: float) -> Client:
        return Client(self.url, self._api_key, timeout, self._validate_certs)

    def put(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        return self._object(path, b"".join(self._chunks("PUT", path, body, self.timeout)))

    def stream(self, path: str, body: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield each server-sent event as soon as it arrives."""
        pending = bytearray()
        for chunk in self._chunks("POST", path, body, self.timeout):
            pending += chunk
            if b"\n" not in chunk:
                continue
            *lines, pending = pending.split(b"\n")
            for line in lines:
                field, _colon, data = line.partition(b":")
                if field == b"data" and data.strip() != b"[DONE]":
                    yield self._object(path, bytes(data))

    def _chunks(self, method: str, path: str, body: dict[str, Any] | None, timeout: float) -> Iterator[bytes]:
        deadline = time.monotonic() + timeout
        size = 0
        with self._open(method, path, body, timeout) as response:
            while chunk := response.read1(65536):
                size += len(chunk)
                if size > MAX_RESPONSE_BYTES:
                    raise RequestFailed(f"{path} sent more than {MAX_RESPONSE_BYTES // 2**20} MiB")
                yield chunk
                if time.monotonic() > deadline:
                    raise TimeoutError

    @contextmanager
    def _open(self, method: str, path: str, body: dict[str, Any] | None, timeout: float) -> Iterator[HTTPResponse]:
        # These are imported late, since they take longer than a run with nothing to do.
        from http.client import HTTPException
        from urllib.error import HTTPError

        from ansible.module_utils.urls import Request

        headers = {"Content-Type": "application/json"}
        if self._api_key:
            headers["Authorization"] = f"Bearer {self._api_key}"
        request = Request(headers, use_proxy=False, use_netrc=False, follow_redirects="none", context=self._tls)
        data = None if body is None else json.dumps(body).encode()
        try:
            try:
                response = request.open(method, self.url + path, data=data, timeout=timeout, decompress=False)
            except HTTPError as error:
                with error:
                    detail = self._explanation(error.read(_ERROR_BYTES))
                raise HttpError(error.code, f"{path} answered HTTP {error.code}: {detail or error.reason}") from None
            with response:
                yield response
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, TimeoutError):
                raise TimedOut(f"{path} was not answered within {timeout:g} s") from None
            raise RequestFailed(f"no answer from {self.url}{path}: {cause}") from None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        """Make the context once, since loading the trusted certificates costs more than a small request."""
        import ssl

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not self._validate_certs:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif self.url.startswith("https"):
            context.load_default_certs()
        return context

    def _object(self, path: str, raw: bytes) -> dict[str, Any]:
        try:
            document = json.loads(raw)
        except (ValueError, RecursionError):
            document = None
        # The body is not quoted: a cut /server_info holds the keys.
        if not isinstance(document, dict):
            raise RequestFailed(f"{path} did not answer with a JSON object")
        if document.get("error"):
            raise RequestFailed(f"{path} reported an error: {self._explanation(raw)}")
        return document

    def _explanation(self, raw: bytes) -> str:
        text = raw.decode(errors="replace")
        try:
            detail = json.loads(text)
        except ValueError:
            detail = text
        for field in ("error", "message"):
            if isinstance(detail, dict):
                detail = detail.get(field, detail)
        text = str(detail).replace(self._api_key, HIDDEN) if self._api_key else str(detail)
        return " ".join(text.split())[:300]


def _base_url(url: str) -> str:
    """Return the server's root, even from the /v1 address that OpenAI clients are given."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isascii()
    except ValueError:
        valid = False
    if not valid or parts.username or parts.password or parts.query or parts.fragment:
        raise Refused("url must look like http://HOST:PORT, without a user, password or query")
    return parts.geturl().rstrip("/").removesuffix("/v1")
