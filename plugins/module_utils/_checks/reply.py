# SPDX-License-Identifier: GPL-3.0-or-later
"""A reply is one answer of a model, assembled from a response or a stream."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .._http import RequestFailed


@dataclass
class Call:
    name: str
    arguments: str
    id: str = ""
    # A stream gave each of its pieces an index, by which clients join them.
    is_indexed: bool = True


@dataclass
class Reply:
    content: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    finish: str = ""
    prompt_tokens: int = 0
    tokens: int = 0
    # Each token comes with its log-probability, if that was asked for.
    choices: list[tuple[str, float]] = field(default_factory=list)

    @property
    def cut(self) -> bool:
        return self.finish == "length"

    def __str__(self) -> str:
        parts = [f"(reasoning: {self.reasoning.strip()})" if self.reasoning.strip() else "", self.content.strip()]
        return " ".join(filter(None, parts + [f"(call: {call.name} {call.arguments})" for call in self.calls]))


@contextmanager
def api_shape() -> Iterator[None]:
    """Treat a response with fields of the wrong type as a failed request, not as a crash of ours."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise RequestFailed(f"the response is not in the shape of SGLang's API ({type(error).__name__})") from error


def assemble(events: Iterable[dict[str, Any]]) -> Reply:
    """Join the events as a client would. A response that is not streamed is a single event."""
    reply = Reply()
    content, reasoning = [], []
    calls: dict[int, list[dict[str, Any]]] = defaultdict(list)
    for event in events:
        usage = event.get("usage") or {}
        reply.prompt_tokens = usage.get("prompt_tokens") or reply.prompt_tokens
        reply.tokens = usage.get("completion_tokens") or reply.tokens
        for choice in event.get("choices") or ():
            part = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
            content.append(part.get("content") or "")
            reasoning.append(part.get("reasoning_content") or "")
            reply.finish = choice.get("finish_reason") or reply.finish
            for position, piece in enumerate(part.get("tool_calls") or ()):
                # Outside a stream, some parsers give the index of the tool instead of the call's.
                index = piece.get("index", position) if "delta" in choice else position
                is_indexed = "delta" not in choice or isinstance(piece.get("index"), int)
                calls[index].append({**(piece.get("function") or {}), "id": piece.get("id"), "indexed": is_indexed})
            scored = (choice.get("logprobs") or {}).get("content") or ()
            reply.choices += [(each["token"], each["logprob"]) for each in scored]
    if reply.finish in ("", "abort"):
        raise RequestFailed("the server broke off its answer")
    reply.content, reply.reasoning = "".join(content), "".join(reasoning)
    reply.calls = list(map(_call, calls.values()))
    return reply


def _call(pieces: list[dict[str, Any]]) -> Call:
    identifier = next(filter(None, (piece["id"] for piece in pieces)), "")
    return Call(
        _joined(pieces, "name"), _joined(pieces, "arguments"), identifier, all(each["indexed"] for each in pieces)
    )


def _joined(pieces: list[dict[str, Any]], key: str) -> str:
    return "".join(piece.get(key) or "" for piece in pieces)
