# SPDX-License-Identifier: GPL-3.0-or-later
"""A revision is judged against the last good one: what that passed must pass, and what it failed may be excused."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from .._sglang.subjects import GRAMMARS, LIMITS, is_untouched
from .fingerprint import Kinship
from .outcome import Fingerprint, Outcome

# What these leave open is a measurement, which many a good change moves.
_MEASUREMENTS = ("kv_pool", "speed")
# A revision that was verified without the first has met none of them.
_FEATURES = ("sampling", "json_schema", "image", "lora", "long_arguments")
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
        if check in _MEASUREMENTS or (check == "json_schema" and GRAMMARS & set(self.touched)):
            return False
        return not check.startswith("prompt_") or is_untouched(check, set(self.touched))

    @property
    def lowers_limits(self) -> bool:
        return bool(LIMITS & set(self.touched))

    @property
    def same_prompts(self) -> bool:
        return not any(word in name for name in self.touched for word in _PROMPT_MAKERS)

    def blocking(self, outcomes: Sequence[Outcome]) -> list[Outcome]:
        """Return the failures, less those that may be the old revision's too, in settings that stay the same."""
        statuses = {each.name: each.status for each in self.latest if self.kinship is Kinship.SAME}
        known = {name for name, status in statuses.items() if status == "failed"}
        if statuses and _FEATURES[0] not in statuses:
            known |= set(_FEATURES) - set(statuses)
        return [
            outcome
            for outcome in outcomes
            if outcome.status == "failed"
            and not (outcome.name in known and is_untouched(outcome.name, set(self.touched)))
        ]
