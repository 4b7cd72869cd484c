# SPDX-License-Identifier: GPL-3.0-or-later
"""The operator's own prompts."""

from __future__ import annotations

import re

from .attempts import Verdict, settle
from .expectations import Prompt
from .probe import Probe, temperature
from .reply import Reply
from .server import EMBEDDINGS


def judge_prompt(reply: Reply, prompt: Prompt) -> Verdict:
    if prompt.contains is not None and prompt.contains.casefold() not in reply.content.casefold():
        missing = f"does not contain {prompt.contains!r}"
    elif prompt.matches is not None and not re.search(prompt.matches, reply.content):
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
