# SPDX-License-Identifier: GPL-3.0-or-later
"""A server says these things about itself. Only named fields are kept, because /server_info can hold its keys."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from .._http import Client, HttpError, RequestFailed

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
EMBEDDINGS = "/v1/embeddings"
_ASSUMED_CONTEXT = 4096


@dataclass(frozen=True)
class Server:
    model: str
    endpoint: str = CHAT
    described: bool = False  # A gateway may not pass on /server_info.
    context: int = 0  # It is 0 where the server does not say.
    kv_tokens: int = 0
    kv_capped: bool = False
    reasoning_parser: str | None = None
    tool_call_parser: str | None = None
    speculation: str | None = None
    partial_role: str = ""  # This says why it cannot answer a prompt by itself.
    start_mark: str = ""

    @property
    def room(self) -> int:
        """One request can hold at most so many tokens."""
        return min(filter(None, (self.context or _ASSUMED_CONTEXT, self.kv_tokens)))


def listed_model(client: Client) -> dict[str, Any]:
    listed = client.get("/v1/models").get("data")
    if not (listed and isinstance(listed, list) and isinstance(listed[0], dict) and "id" in listed[0]):
        raise RequestFailed("/v1/models lists no model")
    return listed[0]


def refuses_key(client: Client) -> bool:
    return client.status("/v1/models") == 401


def describe(client: Client) -> Server:
    listed = listed_model(client)
    info = _optional(client, "/server_info")
    generates = _optional(client, "/model_info").get("is_generation", True)
    return Server(
        model=listed["id"],
        endpoint=CHAT if generates else EMBEDDINGS,
        described="reasoning_parser" in info,
        context=int(listed.get("max_model_len") or info.get("context_length") or 0),
        kv_tokens=int(info.get("max_total_num_tokens") or 0),
        kv_capped=info.get("max_total_tokens") is not None,
        reasoning_parser=info.get("reasoning_parser"),
        tool_call_parser=info.get("tool_call_parser"),
        speculation=info.get("speculative_algorithm"),
        partial_role=_partial_role(info),
        start_mark=_start_mark(info),
    )


def answers(client: Client) -> bool:
    return client.status("/ready") is not None


def is_ready(client: Client, timeout: float, *, may_generate: bool) -> bool:
    """Ask /ready. Releases before 0.5.23 lack it, and their /health runs the model."""
    status = client.status("/ready", timeout=timeout)
    if status in (401, 404):
        return is_live(client) if may_generate else client.status("/v1/models", timeout=timeout) == 200
    return status == 200


def is_live(client: Client) -> bool:
    """Ask /health, which runs the model, needs no key, and gives up after 20 s."""
    return client.status("/health", timeout=25) == 200


def load(client: Client) -> dict[str, int]:
    ranks = client.get("/v1/loads?include=core")["loads"]
    return {kind: sum(rank[f"num_{kind}_reqs"] for rank in ranks) for kind in ("running", "waiting")}


def requests_inside(client: Client) -> int:
    """Count also those that the scheduler has yet to see, and a long prompt, which is in no queue while it is read."""
    ranks = client.get("/v1/loads?include=core")["loads"]
    queued = sum(rank.get(f"num_{kind}_reqs", 0) for rank in ranks for kind in ("running", "waiting", "unreceived"))
    return queued or int(any(rank.get("num_waiting_uncached_tokens") for rank in ranks))


def generation(prompt: str, tokens: int) -> tuple[str, dict[str, Any]]:
    """Return the path and body of a request whose answer, unlike the OpenAI API's, has the figures of speculation."""
    return "/generate", {"text": prompt, "sampling_params": {"temperature": 0, "max_new_tokens": tokens}}


def start_mark(client: Client) -> str:
    """Return a value that differs from one start to the next, and that only a live scheduler gives."""
    return _start_mark(_optional(client, "/server_info"))


def _start_mark(info: dict[str, Any]) -> str:
    return repr((info.get("random_seed"), info.get("startup_time")))


def _partial_role(info: dict[str, Any]) -> str:
    if info.get("disaggregation_mode") in ("prefill", "decode"):
        return f"it is the {info['disaggregation_mode']} half of a pair"
    return "it runs without a tokenizer" if info.get("skip_tokenizer_init") else ""


def _optional(client: Client, path: str) -> dict[str, Any]:
    try:
        return client.get(path)
    except HttpError as error:
        if error.status in (403, 404, 405, 501):
            return {}
        raise
