# SPDX-License-Identifier: GPL-3.0-or-later
"""These checks take the paths that clients take and a greedy question does not, each with kernels of its own."""

from __future__ import annotations

import base64
import json
import struct
import zlib
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .._sglang.server import CHAT
from .health import answer_tokens, degeneration, judge_answer
from .probe import Probe, question, temperature
from .reply import Reply
from .retry import Verdict, settle, worst

_CITIES = ["Paris", "Rome"]
_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "enum": _CITIES}},
    "required": ["city"],
    "additionalProperties": False,
}
_IMAGE_PIXELS = 224


def sampling(probe: Probe) -> Verdict | None:
    def sample(attempt: int) -> Verdict:
        # Some kinds of speculation decline penalties.
        return judge_answer(_ask(probe, question(attempt), temperature=0.7, top_p=0.9, top_k=20))

    return settle(sample) if probe.server.generates else None


def json_schema(probe: Probe) -> Verdict | None:
    def constrain(attempt: int) -> Verdict:
        wanted = {"type": "json_schema", "json_schema": {"name": "capital", "schema": _SCHEMA}}
        reply = _ask(probe, f"{question(attempt)} Use JSON.", response_format=wanted, temperature=temperature(attempt))
        # Without a reasoning parser, a model's thinking stays in front.
        with suppress(ValueError):
            if json.loads(reply.content.rpartition("</think>")[2]) in [{"city": city} for city in _CITIES]:
                return Verdict("passed", "the answer follows a JSON schema", reply)
        return Verdict("inconclusive", "the answer does not follow the JSON schema that was asked for", reply)

    return settle(constrain, doubts=1) if probe.server.endpoint == CHAT else None


def image(probe: Probe) -> Verdict | None:
    def look(attempt: int) -> Verdict:
        parts = [
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{_red_square()}"}},
            {"type": "text", "text": "What colour is this image? Answer in one word."},
        ]
        reply = _ask(probe, [{"role": "user", "content": parts}], temperature=temperature(attempt))
        if fault := degeneration(reply):
            return Verdict("failed", fault, reply)
        if "red" in str(reply).lower():
            return Verdict("passed", "named the colour of an image", reply)
        return Verdict("inconclusive", "the answer does not name the image's colour, red", reply)

    return settle(look) if probe.server.takes_images and probe.server.endpoint == CHAT else None


def lora(probe: Probe) -> Verdict | None:
    def through(adapter: str) -> Verdict:
        def ask(attempt: int) -> Verdict:
            return judge_answer(_ask(probe, question(attempt), lora_path=adapter, temperature=temperature(attempt)))

        verdict = settle(ask, may_decline=False)
        return replace(verdict, message=f"with the adapter {adapter}, {verdict.message}")

    if not (probe.server.adapters and probe.server.generates):
        return None
    verdict = worst(list(map(through, probe.server.adapters)))
    each = f"answered with each of {', '.join(probe.server.adapters)}"
    return replace(verdict, message=each) if verdict.status == "passed" else verdict


def _ask(probe: Probe, prompt: str | list[dict[str, Any]], **fields: Any) -> Reply:
    return probe.ask(prompt, think=False, max_tokens=answer_tokens(probe), **fields)


def _red_square() -> str:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", _IMAGE_PIXELS, _IMAGE_PIXELS, 8, 2, 0, 0, 0)
    rows = (b"\0" + b"\xff\0\0" * _IMAGE_PIXELS) * _IMAGE_PIXELS
    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return base64.b64encode(png).decode()
