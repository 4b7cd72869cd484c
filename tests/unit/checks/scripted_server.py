# SPDX-License-Identifier: GPL-3.0-or-later
"""A stand-in for SGLang's HTTP API, for faults that the real server cannot be made to show."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ansible_collections.gpufleet.inference.plugins.module_utils._checks.baseline import Baseline
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.suite import Expectations, Suite, verify
from ansible_collections.gpufleet.inference.plugins.module_utils._http import Client, HttpError

WEATHER = ("get_weather", '{"city": "Paris", "days": 2}')
TIME = ("get_time", "{}")


@dataclass
class Answer:
    content: str = ""
    reasoning: str = ""
    calls: tuple = ()
    finish: str = ""
    status: int = 200


@dataclass
class Request:
    body: dict

    @property
    def text(self):
        return str(self.body["messages"][-1]["content"] if "messages" in self.body else self.body["prompt"])

    @property
    def tokens(self):
        return len(self.text) // 4

    @property
    def streamed(self):
        return bool(self.body.get("stream"))

    @property
    def wants_calls(self):
        return "tools" in self.body and self.body["messages"][-1]["role"] == "user"

    @property
    def thinks(self):
        return self.body.get("chat_template_kwargs", {}).get("thinking", True)


def good(request):
    thought = "Let me see." if request.thinks else ""
    if request.wants_calls:
        return Answer(reasoning=thought, calls=(WEATHER, TIME))
    return Answer("It is 21 degrees." if "tools" in request.body else "It is Paris.", thought)


@dataclass
class ScriptedServer:
    """`script` gets each completion request and returns an Answer, or None for the good one."""

    script: object = good
    info: dict | None = field(default_factory=dict)  # None: a gateway without the information endpoints
    context: int = 32768
    key: str | None = None
    meta: dict = field(default_factory=dict)
    embedding: list | None = None
    routes: dict = field(default_factory=dict)  # by path, a function of the body that gives the answer
    requests: list = field(default_factory=list)

    def handle(self, path, body, key):
        """The status, and one JSON document or a list of events."""
        if self.key and key != self.key:
            return 401, {"error": "Unauthorized"}
        if path in self.routes:
            return 200, self.routes[path](body)
        if path == "/v1/models":
            return 200, {"data": [{"id": "scripted", "max_model_len": self.context}]}
        if path in ("/server_info", "/model_info"):
            if self.info is None:
                return 404, {}
            usual = {"reasoning_parser": "qwen3", "tool_call_parser": "qwen", "max_total_num_tokens": 100_000}
            return 200, usual | {"api_key": self.key, "is_generation": self.embedding is None} | self.info
        if path == "/generate":
            return 200, {"text": "Pedals turn a chain.", "meta_info": {"completion_tokens": 120, **self.meta}}
        if path == "/v1/embeddings":
            return 200, {"data": [{"embedding": self.embedding}], "usage": {"prompt_tokens": len(body["input"]) // 4}}
        request = Request(body)
        self.requests.append(request)
        answer = self.script(request) or good(request)
        if answer.status != 200:
            return answer.status, {"message": answer.content}
        return 200, _render(answer, request)

    def verify(self, alive=lambda: True, client=None, **expected):
        """Outcomes by name. Without a client, the requests skip the socket."""
        expectations = Expectations(**{"reasoning_parser": "qwen3", "tool_call_parser": "qwen", **expected})
        outcomes = verify(client or _Direct(self, self.key), expectations, alive=alive, report=lambda line: None)
        return {outcome.name: outcome for outcome in outcomes}

    def judged(self, baseline=None, is_compiling=lambda: False, client=None, **expected):
        """Outcomes by name and the fingerprint, as a rollout gets them."""
        expectations = Expectations(**{"reasoning_parser": "qwen3", "tool_call_parser": "qwen", **expected})
        suite = Suite(client or _Direct(self, self.key), expectations, lambda: True, lambda line: None, is_compiling)
        suite.is_fresh, suite.baseline = True, baseline or Baseline()
        return {outcome.name: outcome for outcome in suite.run()}, suite.fingerprint

    @contextmanager
    def listening(self):
        scripted = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                key = self.headers.get("Authorization", "").removeprefix("Bearer ")
                status, payload = scripted.handle(self.path, json.loads(raw or "{}"), key)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(_encode(payload))

            do_POST = do_GET

        with serving(Handler) as url:
            yield url


@contextmanager
def serving(handler):
    handler.log_message = lambda *arguments: None
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    server.handle_error = lambda *arguments: None  # clients hang up on purpose
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def failed(outcomes):
    return {name for name, outcome in outcomes.items() if outcome.status == "failed"}


class _Direct(Client):
    def __init__(self, server, key):
        super().__init__("http://127.0.0.1:1", key)
        self.server = server

    def without_key(self):
        return _Direct(self.server, None)

    def _chunks(self, method, path, body, timeout):
        status, payload = self.server.handle(path, body, self._api_key)
        if status != 200:
            raise HttpError(status, f"{path} answered HTTP {status}: {payload}")
        yield _encode(payload)


def _render(answer, request):
    finish = answer.finish or ("tool_calls" if answer.calls else "stop")
    usage = {"prompt_tokens": request.tokens, "completion_tokens": min(40, request.body["max_tokens"])}
    if not request.streamed:
        calls = [
            {"id": f"call{n}", "function": {"name": each[0], "arguments": each[1]}}
            for n, each in enumerate(answer.calls)
        ]
        message = {"content": answer.content, "reasoning_content": answer.reasoning, "tool_calls": calls}
        return {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}
    deltas = [{"reasoning_content": piece} for piece in _pieces(answer.reasoning)]
    deltas += [{"content": piece} for piece in _pieces(answer.content)]
    for index, (name, arguments) in enumerate(answer.calls):
        functions = [{"name": name}, *({"arguments": piece} for piece in _pieces(arguments))]
        deltas += [{"tool_calls": [{"index": index, "id": f"call{index}", "function": each}]} for each in functions]
    ending = {"choices": [{"delta": {}, "finish_reason": finish}], "usage": usage}
    return [*({"choices": [{"delta": delta}]} for delta in deltas), ending]


def _pieces(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def _encode(payload):
    if isinstance(payload, dict | tuple):
        return json.dumps(payload).encode()
    return "".join(f"data: {json.dumps(event)}\n\n" for event in payload).encode() + b"data: [DONE]\n\n"
