# SPDX-License-Identifier: GPL-3.0-or-later
"""A revision is judged against the last good one: what that passed must pass, and what it failed may be excused."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from .._sglang.subjects import is_untouched
from .fingerprint import Kinship
from .outcome import Fingerprint, Outcome

# What these leave open is a measurement, which the operator may have moved on purpose.
_MEASUREMENTS = ("kv_pool", "speed")
# A lower limit of tokens can cut an answer that was whole.
_LIMITS = {"expect", "context-length", "max-total-tokens"}
_PROMPT_MAKERS = ("template", "tokenizer", "parser", "preferred-sampling", "json-model-override")


@dataclass(frozen=True)
class Baseline:
    # These are the outcomes at its commit, and at its latest verification.
    committed: Sequence[Outcome] = ()
    latest: Sequence[Outcome] = ()
    # The change touches these settings.
    touched: Collection[str] = ()
    kinship: Kinship = Kinship.SAME
    fingerprint: Fingerprint | None = None
    tokens_per_second: float | None = None

    def binds(self, check: str) -> bool:
        """Tell whether the check has to pass, so that an inconclusive one fails."""
        passed = any(each.name == check and each.status == "passed" and not each.by_chance for each in self.committed)
        if not passed or self.kinship is Kinship.OTHER or (self.kinship is Kinship.SIBLING and check != "generation"):
            return False
        if check in _MEASUREMENTS or check.startswith("prompt_"):
            return check != "speed" and is_untouched(check, set(self.touched))
        return True

    @property
    def lowers_limits(self) -> bool:
        return bool(_LIMITS & set(self.touched))

    @property
    def same_prompts(self) -> bool:
        return not any(word in name for name in self.touched for word in _PROMPT_MAKERS)

    def blocking(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Return the failures, less those that the old revision had too, in settings that this change leaves alone."""
        known = {each.name for each in self.latest if each.status == "failed" and self.kinship is Kinship.SAME}
        return [
            outcome
            for outcome in outcomes
            if outcome.status == "failed"
            and not (outcome.name in known and is_untouched(outcome.name, set(self.touched)))
        ]
