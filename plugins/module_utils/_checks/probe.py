# SPDX-License-Identifier: GPL-3.0-or-later
"""A probe puts questions to one server, in the form that the server takes."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from .._errors import Failure
from .._http import Client, HttpError
from .._sglang.server import CHAT, COMPLETIONS, RERANK, Server, describe
from .expectations import Expectations
from .markup import as_client_sees, thinking_fields
from .reply import Reply, assemble
from .retry import is_busy

# The wording varies, so that a retry is a new sample even from a deterministic server.
_QUESTIONS = (
    "What is the capital of France? Answer in one short sentence.",
    "Which city is the capital of France? Answer briefly.",
    "Name the capital of France in one short sentence.",
    "In which city is the Eiffel Tower? Answer in one short sentence.",
    "Tell me the capital city of France, in a few words.",
)
KNOWN_ANSWER = "Paris"
# The second answers the questions.
DOCUMENTS = ("Bake the dough for forty minutes.", "Paris, home of the Eiffel Tower, is the capital of France.")
_TOPICS = ("a bicycle", "a rainbow", "a compiler", "a vaccine", "a lighthouse")
_FILLER = (
    "The ferry left the harbour at dawn. A baker stacked warm loaves by the window. Rain had filled the ditches "
    "along the orchard. Two children counted the wagons of a passing train.\n"
)


def question(number: int) -> str:
    return _QUESTIONS[number % len(_QUESTIONS)]


def essay(number: int) -> str:
    return f"Explain step by step, and at length, how {_TOPICS[number % len(_TOPICS)]} works."


def temperature(attempt: int) -> float:
    """Decode greedily, but sample on retries, which gets a weak model out of a loop but not a broken server."""
    return 0.6 if attempt else 0.0


@dataclass
class Probe:
    client: Client
    server: Server
    expected: Expectations
    # Its prefix cache is empty, so the same prompts can be used at each revision.
    is_fresh: bool = False
    abandoned: threading.Event = field(default_factory=threading.Event)

    @property
    def reasoning_parser(self) -> str | None:
        named = self.expected.reasoning_parser
        return self.server.reasoning_parser if named in (None, "auto") else named

    def budget(self, wanted: int | None = None) -> int:
        """Limit an answer's tokens, leaving half of the context to the prompt."""
        return min(wanted or self.expected.max_tokens, self.expected.max_tokens, self.server.room // 2)

    def body(self, prompt: str | list[dict[str, Any]], **fields: Any) -> dict[str, Any]:
        if self.server.endpoint == RERANK:
            return {"model": self.server.model, "query": prompt, "documents": list(DOCUMENTS)}
        if not self.server.generates:
            return {"model": self.server.model, "input": prompt}
        fields = {"model": self.server.model, "temperature": 0, "max_tokens": self.budget(), **fields}
        if fields.get("stream"):
            fields["stream_options"] = {"include_usage": True}
        if self.server.endpoint != CHAT:
            return {"prompt": f"Question: {prompt}\nAnswer:", **fields}
        return {"messages": [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt, **fields}

    def ask(self, prompt: str | list[dict[str, Any]], *, think: bool | None = None, **fields: Any) -> Reply:
        """Ask one question. Without `think`, thinking stays as the server's clients get it."""
        if think is not None and self.server.endpoint == CHAT:
            fields |= thinking_fields(self.reasoning_parser, think)
        body = self.body(prompt, **fields)
        events = self.stream(body) if fields.get("stream") else [self.post(self.server.endpoint, body)]
        return as_client_sees(assemble(events), self.reasoning_parser)

    def ping(self, prompt: str = "Hello", timeout: float | None = None) -> int:
        """Send the cheapest request that runs the model, and return the prompt's length in tokens."""
        if self.server.endpoint == RERANK:
            self.rerank(prompt)
            return 0
        response = self.post(self.server.endpoint, self.body(prompt, max_tokens=1), timeout)
        return int((response.get("usage") or {}).get("prompt_tokens") or 0)

    def rerank(self, query: str) -> list[float]:
        """Return the score of each of DOCUMENTS, in their order."""
        ranked = self._client_in_use().post_for_list(RERANK, self.body(query))
        return [each["score"] for each in sorted(ranked, key=lambda each: each["index"])]

    def embed(self, text: str) -> list[float]:
        """Return the text's embedding, or a classifier's probabilities."""
        (found, *_others) = self.post(self.server.endpoint, self.body(text)).get("data") or [{}]
        return found.get("embedding") or found.get("probs") or []

    def padding(self, prompt: str, tokens: int) -> tuple[str, int]:
        """Return prose that pads a prompt to about `tokens` by the server's count, and the length reached."""
        bare = self.ping(prompt)
        each = self.ping(prompt + _FILLER) - bare
        each = each if each > 0 else len(_FILLER)
        count = max(0, (tokens - bare) // each)
        return _FILLER * count, bare + count * each

    def timed(self, prompt: str, tokens: int) -> tuple[Reply, float, float]:
        """Return an answer of exactly this length, and the moments of its first and last event."""
        body = self.body(prompt, stream=True, ignore_eos=True, max_tokens=tokens)
        events = [(time.monotonic(), event) for event in self.stream(body)]
        return assemble(event for _moment, event in events), events[0][0], events[-1][0]

    def post(self, path: str, body: dict[str, Any], timeout: float | None = None) -> dict[str, Any]:
        return self._client_in_use().post(path, body, timeout)

    def stream(self, body: dict[str, Any]) -> Iterator[dict[str, Any]]:
        return self._client_in_use().stream(self.server.endpoint, body)

    def _client_in_use(self) -> Client:
        if self.abandoned.is_set():
            # The port may already belong to the restored server.
            raise Failure("the verification has ended")
        return self.client


def connect(client: Client, expectations: Expectations) -> Probe:
    probe = Probe(client, describe(client), expectations)
    if probe.server.endpoint == CHAT and not probe.server.partial_role:
        try:
            probe.ping()
        except HttpError as error:
            if "chat_template is not set" in str(error):  # It is a base model.
                probe.server = replace(probe.server, endpoint=COMPLETIONS)
            elif error.status != 400 and not is_busy(error):
                raise
    return probe
