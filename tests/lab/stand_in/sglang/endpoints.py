# SPDX-License-Identifier: GPL-3.0-or-later
"""The stand-in's HTTP surface. Whatever is asked, the answer is Paris."""

from __future__ import annotations

import itertools
import json
import os
import socket
import socketserver
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler

from . import __version__, lab_faults

CONTEXT = 4096
_ANSWER = ["The", " capital", " of", " France", " is", " the", " city", " of", " Paris", "." + lab_faults.REMARK]
_STARTED = time.time()
_RUNNING = set()


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 64

    def __init__(self, address, handler):
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, handler)


class Handler(BaseHTTPRequestHandler):
    def reply(self, status, document=None):
        body = json.dumps(document or {}).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_args):
        pass


class Gate(Handler):
    activated = threading.Event()

    def do_GET(self):
        self.reply(200 if self.path == "/health" else 404)

    def do_POST(self):
        self.reply(200 if self.path == "/gate/activate" else 404)
        if self.path == "/gate/activate":
            self.activated.set()


class Api(Handler):
    settings = None
    key = None

    def do_GET(self):
        figures = {"version": __version__, "max_total_num_tokens": CONTEXT, "startup_time": _STARTED}
        name = self.settings["served_model_name"] or self.settings["model_path"]
        documents = {
            "/v1/models": {"data": [{"id": name, "max_model_len": CONTEXT}]},
            "/model_info": {"model_path": self.settings["model_path"], "is_generation": True},
            "/v1/loads?include=core": {"loads": [{"num_running_reqs": len(_RUNNING), "num_waiting_reqs": 0}]},
            "/server_info": self.settings | figures,
        }
        if self.path in ("/health", "/ready"):
            self.reply(503 if self.path == "/health" and lab_faults.is_sick() else 200)
        elif self._admit():
            self.reply(200 if self.path in documents else 404, documents.get(self.path))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self._admit():
            return
        _RUNNING.add(self)
        try:
            self._answer(request)
        finally:
            _RUNNING.discard(self)

    def _answer(self, request):
        if self.path == "/generate":
            pieces = list(_generate(request["text"], request["sampling_params"]["max_new_tokens"], endless=False))
            self.reply(200, {"text": "".join(pieces), "meta_info": {"completion_tokens": len(pieces)}})
        elif self.path == "/v1/chat/completions":
            self._chat(request)
        else:
            self.reply(404)

    def _chat(self, request):
        prompt = "".join(message["content"] for message in request["messages"])
        limit, endless = request.get("max_tokens", CONTEXT), request.get("ignore_eos", False)
        count = limit if endless else min(limit, len(_ANSWER))
        ending = {"finish_reason": "length" if count == limit else "stop"}
        usage = {"prompt_tokens": _tokens(prompt), "completion_tokens": count}
        pieces = _generate(prompt, limit, endless)
        if not request.get("stream"):
            self.reply(200, {"choices": [{"message": {"content": "".join(pieces)}, **ending}], "usage": usage})
            return
        self.send_response(200)
        self.end_headers()
        for piece in pieces:
            self._event({"choices": [{"delta": {"content": piece}}]})
        self._event({"choices": [{"delta": {}, **ending}], "usage": usage})
        self.wfile.write(b"data: [DONE]\n\n")

    def _event(self, document):
        self.wfile.write(f"data: {json.dumps(document)}\n\n".encode())

    def _admit(self):
        admitted = not self.key or self.headers["Authorization"] == f"Bearer {self.key}"
        if not admitted:
            self.reply(401, {"error": "Unauthorized"})
        return admitted


def _tokens(text):
    return len(text) // 4 + 1


def _generate(prompt, limit, endless):
    for piece in itertools.islice(itertools.cycle(_ANSWER) if endless else _ANSWER, limit):
        try:
            lab_faults.before_forward(_tokens(prompt))
        except RuntimeError:
            traceback.print_exc()
            os._exit(1)
        yield "!!!!" if lab_faults.babbles() else piece
