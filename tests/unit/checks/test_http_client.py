# SPDX-License-Identifier: GPL-3.0-or-later
import socket
import threading
from http.server import BaseHTTPRequestHandler

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils import _http as client_module
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._http import (
    Client,
    HttpError,
    RequestFailed,
    TimedOut,
)
from scripted_server import serving


def replying(status, chunks, headers=()):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(chunk)

        do_POST = do_GET

    return serving(Handler)


def test_status_is_none_when_refused_or_silent():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        client = Client(f"http://127.0.0.1:{held.getsockname()[1]}")
        assert client.status("/ready") is None
        held.listen()
        assert client.status("/ready", timeout=0.02) is None


def test_redirect_is_not_followed():
    with replying(302, [], [("Location", "/elsewhere")]) as url:
        assert Client(url).status("/ready", "POST") == 302


def test_proxy_is_ignored(monkeypatch):
    with replying(502, []) as proxy, replying(200, []) as url:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        assert Client(url).status("/ready") == 200


def test_error_is_explained_without_the_key():
    with replying(401, [b'{"error": {"message": "bad key sesame"}}']) as url, pytest.raises(HttpError) as caught:
        Client(url, "sesame").get("/v1/models")
    assert str(caught.value) == "/v1/models answered HTTP 401: bad key ********"


def test_cut_body_is_not_quoted():
    with replying(200, [b'{"admin_api_key": "barley", ']) as url, pytest.raises(RequestFailed) as caught:
        Client(url).get("/server_info")
    assert "barley" not in str(caught.value)


def test_size_is_bounded(monkeypatch):
    monkeypatch.setattr(client_module, "MAX_RESPONSE_BYTES", 1000)
    with replying(200, [b" " * 2000]) as url, pytest.raises(RequestFailed, match="more than"):
        Client(url).get("/server_info")


def test_endless_trickle_is_bounded():
    trickle = iter(lambda: threading.Event().wait(0.005) or b" ", None)
    with replying(200, trickle) as url, pytest.raises(TimedOut):
        Client(url, timeout=0.1).get("/server_info")


def test_stream_joins_split_events_and_raises_errors():
    chunks = [b': comment\r\n\r\ndata: {"n"', b': 1}\r\n\r\ndata: {"error": {"message": "aborted"}}\n\n']
    with replying(200, chunks) as url:
        events = Client(url).stream("/generate", {})
        assert next(events) == {"n": 1}
        with pytest.raises(RequestFailed, match="aborted"):
            next(events)


@pytest.mark.parametrize("url", ["127.0.0.1:1", "file:///x", "http://u:p@127.0.0.1", "http://127.0.0.1:x", "http://"])
def test_bad_url_is_refused(url):
    with pytest.raises(Refused):
        Client(url)


def test_key_that_breaks_a_header_is_refused_unquoted():
    with pytest.raises(Refused) as caught:
        Client("http://127.0.0.1:1", "sesame\n")
    assert "sesame" not in str(caught.value)
