# SPDX-License-Identifier: GPL-3.0-or-later
"""The operator's own prompts."""

from __future__ import annotations

import re

from .._sglang.server import EMBEDDINGS
from .expectations import Prompt
from .probe import Probe, temperature
from .reply import Reply
from .retry import Verdict, settle


def judge_prompt(reply: Reply, prompt: Prompt) -> Verdict:
    if prompt.contains and prompt.contains.casefold() not in reply.content.casefold():
        missing = f"does not contain {prompt.contains!r}"
    # A reasoning parser leaves the line breaks that follow the thinking, and they would defeat ^.
    elif prompt.matches and not any(re.search(prompt.matches, text) for text in (reply.content, reply.content.strip())):
        missing = f"does not match {prompt.matches!r}"
    else:
        return Verdict("passed", "the answer is as expected", reply)
    if reply.cut:
        return Verdict("inconclusive", f"the answer {missing}, but the token limit cut it: raise max_tokens", reply)
    return Verdict("failed", f"the answer {missing}", reply)


def own_prompt(probe: Probe, prompt: Prompt) -> Verdict:
    if probe.server.endpoint == EMBEDDINGS:
        return Verdict("inconclusive", "an embedding server gives no text to compare")
    return settle(lambda attempt: judge_prompt(probe.ask(prompt.prompt, temperature=temperature(attempt)), prompt))
