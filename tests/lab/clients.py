# SPDX-License-Identifier: GPL-3.0-or-later
"""Clients of a deployed server. They share no code with the collection."""

from __future__ import annotations

import itertools
import json
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import requests

from .processes import wait_for

QUESTION = "What is the capital of France?"


@dataclass(frozen=True)
class Client:
    url: str
    key: str | None = None

    def request(self, path: str, body: dict[str, Any] | None = None, timeout: float = 120) -> requests.Response:
        with requests.Session() as session:
            session.trust_env = False  # no proxy leads to the lab
            headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
            method, stream = "POST" if body else "GET", bool(body and body.get("stream"))
            return session.request(method, self.url + path, json=body, headers=headers, timeout=timeout, stream=stream)

    def chat(self, prompt: str = QUESTION, **fields: Any) -> requests.Response:
        messages = [{"role": "user", "content": prompt}]
        body = {"model": "default", "messages": messages, "temperature": 0, "max_tokens": 200, **fields}
        return self.request("/v1/chat/completions", body)

    def message(self, prompt: str = QUESTION, **fields: Any) -> dict[str, Any]:
        response = self.chat(prompt, **fields)
        response.raise_for_status()
        return response.json()["choices"][0]["message"]

    def stream(self, tokens: int) -> Iterator[dict[str, Any]]:
        """The events of an answer of exactly so many tokens."""
        response = self.chat(stream=True, ignore_eos=True, max_tokens=tokens, stream_options={"include_usage": True})
        response.raise_for_status()
        return (json.loads(line[6:]) for line in response.iter_lines(1) if line.startswith(b"data: {"))

    def generates(self) -> bool:
        """Whether the model computes one token now."""
        try:
            response = self.request("/generate", {"text": QUESTION, "sampling_params": {"max_new_tokens": 1}}, 10)
            return response.ok and response.json()["meta_info"]["completion_tokens"] == 1
        except requests.RequestException:
            return False


class SteadyLoad:
    """Asks for one token again and again, from an answer before the block until an answer after it."""

    def __init__(self, client: Client, threads: int = 1, pause: float = 0.1) -> None:
        self.answers: list[float] = []
        self.failures = 0
        self._client, self._pause = client, pause
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._ask, daemon=True) for _thread in range(threads)]

    def __enter__(self) -> SteadyLoad:
        for thread in self._threads:
            thread.start()
        self._await_answer()
        return self

    def __exit__(self, error: object, *_details: object) -> None:
        try:
            if error is None:
                self._await_answer()
        finally:
            self._stop.set()
            for thread in self._threads:
                thread.join()

    @property
    def outage(self) -> float:
        """The longest time between two answers; none if no request failed, or was held until its connection's retry."""
        longest = max(later - earlier for earlier, later in itertools.pairwise(sorted(self.answers)))
        return longest if self.failures or longest > 1 else 0.0

    def _await_answer(self) -> None:
        known = len(self.answers)
        wait_for(lambda: len(self.answers) > known, f"an answer from {self._client.url}", 180)

    def _ask(self) -> None:
        while not self._stop.wait(self._pause):
            if self._client.generates():
                self.answers.append(time.monotonic())
            else:
                self.failures += 1


class Patient:
    """Clients that wait for as long as it takes and never retry, from before the block until after it."""

    BODY = json.dumps({"text": QUESTION, "sampling_params": {"max_new_tokens": 12}})

    def __init__(self, client: Client, threads: int = 3, pause: float = 0.1, keep_alive: bool = False) -> None:
        self.answers: list[str] = []
        self.failures: list[str] = []
        self.slowest = 0.0
        self._client, self._pause, self._keep_alive = client, pause, keep_alive
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._ask, daemon=True) for _thread in range(threads)]

    def __enter__(self) -> Patient:
        for thread in self._threads:
            thread.start()
        wait_for(lambda: self.answers or self.failures, "a first answer", 180)
        return self

    def __exit__(self, *_error: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()
        print(f"{len(self.answers)} answers, {len(self.failures)} failures; the slowest took {self.slowest:.1f} s")

    def _ask(self) -> None:
        headers = {"Authorization": f"Bearer {self._client.key}", "Content-Type": "application/json"}
        with requests.Session() as session:
            session.trust_env = False
            while not self._stop.wait(self._pause):
                began = time.monotonic()
                try:
                    response = session.post(f"{self._client.url}/generate", self.BODY, headers=headers, timeout=300)
                    (self.answers if response.ok else self.failures).append(response.text)
                except requests.RequestException as error:
                    self.failures.append(repr(error))
                self.slowest = max(self.slowest, time.monotonic() - began)
                if not self._keep_alive:
                    session.close()


@contextmanager
def stalled(client: Client) -> Iterator[None]:
    """A client that sends the beginning of a request, and then nothing."""
    address = urlsplit(client.url)
    head = f"POST /generate HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {client.key}\r\nContent-Length: 500\r\n\r\n{{"
    with socket.create_connection((address.hostname, address.port)) as connection:
        connection.sendall(head.encode())
        yield
