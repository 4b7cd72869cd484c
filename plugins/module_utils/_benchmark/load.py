# SPDX-License-Identifier: GPL-3.0-or-later
"""Streaming clients each send their next request as soon as their last one has ended."""

from __future__ import annotations

import itertools
import math
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from .._checks.background import in_background
from .._checks.expectations import Expectations
from .._checks.probe import Probe, connect, essay
from .._checks.reply import api_shape
from .._errors import Failure, Refused
from .._http import Client, RequestFailed
from .._sglang.server import EMBEDDINGS
from .figures import Timing, of_level

MAX_CONCURRENCY = 512
_FEWEST_REQUESTS = 4
_BUSY_CLIENT = 0.8


@dataclass(frozen=True)
class Workload:
    concurrency: Sequence[int]
    rounds: int
    input_tokens: int
    output_tokens: int
    prompts: Sequence[str]

    def __post_init__(self) -> None:
        if not self.concurrency or not all(0 < level <= MAX_CONCURRENCY for level in self.concurrency):
            raise Refused(f"concurrency must list numbers from 1 to {MAX_CONCURRENCY}")
        if self.rounds < 1 or self.input_tokens < 1 or self.output_tokens < 2:
            raise Refused("rounds and input_tokens must be at least 1, and output_tokens at least 2")


@api_shape()
def measure(client: Client, workload: Workload) -> list[dict[str, Any]]:
    probe = connect(client, Expectations())
    if probe.server.endpoint == EMBEDDINGS or probe.server.partial_role:
        raise Refused("this server does not generate text by itself, so there is nothing to time")
    prompts = workload.prompts
    if not prompts:
        # A gateway may not state the context, and then only its workers can judge.
        if probe.server.context and workload.input_tokens + workload.output_tokens >= probe.server.room:
            raise Refused(f"input_tokens and output_tokens do not fit the {probe.server.room:,} tokens of one request")
        padding, _tokens = probe.padding(_unique(essay(0)), workload.input_tokens)
        prompts = [padding + essay(number) for number in range(_FEWEST_REQUESTS)]
    return [_level(probe, prompts, workload, concurrency) for concurrency in workload.concurrency]


def _level(probe: Probe, prompts: Sequence[str], workload: Workload, concurrency: int) -> dict[str, Any]:
    def client(own: Sequence[str]) -> list[Timing]:
        return [_request(probe, prompt, workload.output_tokens) for prompt in own]

    def together(requests: int) -> list[Timing]:
        queue = list(itertools.islice(itertools.cycle(prompts), requests))
        clients = [in_background(partial(client, queue[number::concurrency])) for number in range(concurrency)]
        return [timing for each in clients for timing in each.result()]

    # Every round has two or more whole waves and the same prompts, so that rounds and servers can be compared.
    waves = max(2, math.ceil(max(_FEWEST_REQUESTS, len(prompts)) / concurrency))
    try:
        together(concurrency)  # This wave is not counted, since a new batch size may compile kernels.
        began, cpu = time.monotonic(), time.process_time()
        rounds = [together(waves * concurrency) for _round in range(workload.rounds)]
    except RequestFailed as error:
        probe.abandoned.set()
        raise Failure(f"a request failed at concurrency {concurrency}: {error}") from error
    busy = (time.process_time() - cpu) / (time.monotonic() - began) > _BUSY_CLIENT
    return {**of_level(concurrency, rounds), "client_bound": busy}


@api_shape()
def _request(probe: Probe, prompt: str, tokens: int) -> Timing:
    sent = time.monotonic()
    reply, first, last = probe.timed(_unique(prompt), tokens)
    if not reply.tokens:
        raise RequestFailed("the server does not report how many tokens it sent")
    return Timing(sent, first, last, reply.prompt_tokens, reply.tokens)


def _unique(prompt: str) -> str:
    """Give the prompt a fresh beginning, which keeps the prefix cache out of the figures."""
    return f"Request {uuid.uuid4().int % 10**9:09}.\n{prompt}"
