# SPDX-License-Identifier: GPL-3.0-or-later
"""A server says these things about itself. Only named fields are kept, because /server_info can hold its keys."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from .._http import Client, HttpError, RequestFailed

CHAT = "/v1/chat/completions"
COMPLETIONS = "/v1/completions"
EMBEDDINGS = "/v1/embeddings"
RERANK = "/v1/rerank"
CLASSIFY = "/v1/classify"
_ASSUMED_CONTEXT = 4096
_CROSS_ENCODERS = tuple(f"{family}ForSequenceClassification" for family in ("Bert", "XLMRoberta", "Mistral3"))
_HOPELESS_NATS = 30.0
_LOADS_SECONDS, _WORKING_SECONDS, _STUCK_SECONDS = 3, 15, 120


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
    takes_images: bool = False
    adapters: tuple[str, ...] = ()

    @property
    def generates(self) -> bool:
        return self.endpoint in (CHAT, COMPLETIONS)

    @property
    def room(self) -> int:
        """One request can hold at most so many tokens."""
        return min(filter(None, (self.context or _ASSUMED_CONTEXT, self.kv_tokens)))


def listed_models(client: Client) -> list[dict[str, Any]]:
    """The server's own model comes first, and its LoRA adapters after it."""
    listed = client.get("/v1/models").get("data")
    if not (listed and isinstance(listed, list) and isinstance(listed[0], dict) and "id" in listed[0]):
        raise RequestFailed("/v1/models lists no model")
    return listed


def refuses_key(client: Client) -> bool:
    return client.status("/v1/models") == 401


def describe(client: Client) -> Server:
    listed, *others = listed_models(client)
    info, model_info = _optional(client, "/server_info"), _optional(client, "/model_info")
    return Server(
        model=listed["id"],
        endpoint=_endpoint(info, model_info),
        described="reasoning_parser" in info,
        context=int(listed.get("max_model_len") or info.get("context_length") or 0),
        kv_tokens=int(info.get("max_total_num_tokens") or 0),
        kv_capped=info.get("max_total_tokens") is not None,
        reasoning_parser=info.get("reasoning_parser"),
        tool_call_parser=info.get("tool_call_parser"),
        speculation=info.get("speculative_algorithm"),
        partial_role=_partial_role(info),
        start_mark=_start_mark(info),
        takes_images=model_info.get("has_image_understanding") is True,
        adapters=tuple(each["id"] for each in others if each.get("parent") == listed["id"]),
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


def _ranks(client: Client, timeout: float | None = None) -> Any:
    return client.get("/v1/loads?include=core", timeout)["loads"]


def load(client: Client) -> dict[str, int]:
    ranks = _ranks(client)
    return {kind: sum(rank[f"num_{kind}_reqs"] for rank in ranks) for kind in ("running", "waiting")}


def requests_inside(client: Client) -> int:
    """Count also those that the scheduler has yet to see, and a long prompt, which is in no queue while it is read."""
    ranks = _ranks(client)
    queued = sum(rank.get(f"num_{kind}_reqs", 0) for rank in ranks for kind in ("running", "waiting", "unreceived"))
    return queued or int(any(rank.get("num_waiting_uncached_tokens") for rank in ranks))


def is_working(client: Client) -> bool:
    """Tell whether the scheduler is getting on with requests, though perhaps not with ours."""
    return min(_seconds_since_work(client), default=_WORKING_SECONDS) < _WORKING_SECONDS


def is_stuck(client: Client) -> bool:
    return max(_seconds_since_work(client), default=0) > _STUCK_SECONDS


def _seconds_since_work(client: Client) -> list[float]:
    """Return, for each rank that has requests, the age of its last report."""
    with suppress(RequestFailed, LookupError, TypeError):
        ranks = _ranks(client, min(client.timeout, _LOADS_SECONDS))
        kinds = ("num_running_reqs", "num_waiting_reqs", "num_unreceived_reqs")
        return [time.time() - rank["timestamp"] for rank in ranks if any(map(rank.get, kinds))]
    return []


def surprise(client: Client, text: str) -> float | None:
    """Return the mean of the nats that the model needs for each token of the text, if the server tells."""
    body = {"text": text, "sampling_params": {"max_new_tokens": 1}, "return_logprob": True, "logprob_start_len": 0}
    scored = (client.post("/generate", body).get("meta_info") or {}).get("input_token_logprobs") or ()
    # The first token has no probability, and one that is no number is sent as null.
    nats = [_HOPELESS_NATS if entry[0] is None else -entry[0] for entry in scored[1:]]
    return sum(nats) / len(nats) if nats else None


def raw_answer(client: Client, chat: dict[str, Any]) -> tuple[str, str]:
    """Return the model's own text for a chat request, past any parser of the server, and its finish_reason."""
    rendering = {name: value for name, value in chat.items() if name not in ("temperature", "max_tokens")}
    sampling = {"temperature": chat["temperature"], "max_new_tokens": chat["max_tokens"], "skip_special_tokens": False}
    body = {"input_ids": client.post("/v1/tokenize", rendering)["tokens"], "sampling_params": sampling}
    answer = client.post("/generate", body)
    return answer["text"], answer["meta_info"]["finish_reason"]["type"]


def separated(client: Client, text: str, parser: str) -> tuple[str, str]:
    """Return the reasoning and the rest, as this parser sees them."""
    found = client.post("/separate_reasoning", {"text": text, "reasoning_parser": parser})
    return found["reasoning_text"] or "", found["text"] or ""


def parsed_calls(client: Client, text: str, parser: str, tools: object) -> tuple[str, list[tuple[str, str]]]:
    """Return the text that is left, and each call's name and arguments, as this parser sees them."""
    found = client.post("/parse_function_call", {"text": text, "tool_call_parser": parser, "tools": tools})
    return found["normal_text"] or "", [(call["name"], call["parameters"]) for call in found["calls"]]


def generation(prompt: str, tokens: int) -> tuple[str, dict[str, Any]]:
    """Return the path and body of a request whose answer, unlike the OpenAI API's, has the figures of speculation."""
    return "/generate", {"text": prompt, "sampling_params": {"temperature": 0, "max_new_tokens": tokens}}


def start_mark(client: Client) -> str:
    """Return a value that differs from one start to the next, and that only a live scheduler gives."""
    return _start_mark(_optional(client, "/server_info"))


def _endpoint(info: dict[str, Any], model_info: dict[str, Any]) -> str:
    architecture = "".join(model_info.get("architectures") or ())
    if architecture in _CROSS_ENCODERS or "rerank" in str(info.get("chat_template")).lower():
        return RERANK
    if model_info.get("is_generation", True):
        return CHAT
    return CLASSIFY if "SequenceClassification" in architecture else EMBEDDINGS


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
