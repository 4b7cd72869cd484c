# SPDX-License-Identifier: GPL-3.0-or-later
"""Servers that are busy, slow or malformed. Links name the public reports that a test plays back."""

import time
from http.server import BaseHTTPRequestHandler

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._checks import retry
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.reply import assemble
from ansible_collections.gpufleet.inference.plugins.module_utils._http import Client, TimedOut
from scripted_server import Answer, ScriptedServer, failed, serving

FULL = "The request queue is full."


def timing_out(request):
    raise TimedOut("it was not answered within 180 s")


def overriding(server, respond):
    """`respond` gets the path and the body, and returns a payload for HTTP 200, or None for the usual one."""
    usual = server.handle
    server.handle = lambda path, body, key: (200, own) if (own := respond(path, body or {})) else usual(path, body, key)
    return server


def test_server_that_gives_one_token_but_never_a_sentence_fails():
    """sglang/issues/6624"""
    server = ScriptedServer(lambda request: request.body["max_tokens"] > 1 and timing_out(request))
    outcomes = server.verify()
    assert list(outcomes) == ["responsive"]
    assert "(check generation)" in outcomes["responsive"].message


def test_first_answer_may_take_too_long():
    server = ScriptedServer(lambda request: len(server.requests) == 2 and timing_out(request))
    assert server.verify()["generation"].status == "passed"


def test_timeout_of_a_long_prompt_on_a_full_server_is_inconclusive():
    """sglang/issues/22511"""

    def script(request):
        if request.tokens > 5000:
            server.script = lambda request: Answer(FULL, status=503)
            timing_out(request)

    server = ScriptedServer(script)
    outcomes = server.verify()
    assert (failed(outcomes), outcomes["long_prompt"].status) == (set(), "inconclusive")


@pytest.mark.parametrize("answer", [Answer(FULL, status=503), Answer("slow down", status=429)])
def test_server_that_is_busy_from_the_start_does_not_fail(answer):
    outcomes = ScriptedServer(lambda request: answer).verify()
    assert (failed(outcomes), outcomes["generation"].status) == (set(), "inconclusive")


def test_full_queue_reported_inside_a_stream_does_not_fail():
    outcomes = overriding(ScriptedServer(), lambda path, body: body.get("stream") and [{"error": FULL}]).verify()
    assert (failed(outcomes), outcomes["speed"].status) == (set(), "inconclusive")


@pytest.mark.parametrize("first", [1, 2], ids=["first request", "generation"])
def test_errors_are_retried_after_growing_pauses(monkeypatch, first):
    """sglang/issues/35884"""
    pauses = []
    monkeypatch.setattr(retry, "_FIRST_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(retry.time, "sleep", pauses.append)
    server = ScriptedServer(lambda request: len(server.requests) >= first and sum(pauses) < 1 and Answer(status=503))
    assert not failed(server.verify())
    assert pauses == [0.1, 0.2, 0.4, 0.8]


@pytest.mark.parametrize(
    ("path", "payload", "check"),
    [
        ("/v1/chat/completions", {"usage": "none"}, "responsive"),
        ("/server_info", {"max_total_num_tokens": "many"}, "responsive"),
        ("/v1/chat/completions", {"choices": [{"message": {"content": [1]}, "finish_reason": "stop"}]}, "generation"),
    ],
)
def test_malformed_response_is_a_failure_not_a_crash(path, payload, check):
    outcome = overriding(ScriptedServer(), lambda asked, body: asked == path and payload).verify()[check]
    assert outcome.status == "failed"
    assert "not in the shape of SGLang's API" in outcome.message


def test_long_stream_is_joined_in_linear_time():
    events = [{"choices": [{"delta": {"content": "x" * 200}}]}] * 50_000 + [{"choices": [{"finish_reason": "stop"}]}]
    began = time.process_time()
    assert len(assemble(events).content) == 10_000_000
    assert time.process_time() - began < 2


def test_endless_stream_is_a_bad_attempt_at_16_mib():
    class Endless(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            while True:
                self.wfile.write(b'data: {"choices": [{"delta": {"content": "%s"}}]}\n\n' % (b"x" * 10_000))

    with serving(Endless) as url:
        verdict = retry.settle(lambda attempt: assemble(Client(url).stream("/chat", {})), faults=1)
    assert (verdict.status, verdict.message) == ("failed", "/chat sent more than 16 MiB (1 of 1 attempts)")
