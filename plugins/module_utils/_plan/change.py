# SPDX-License-Identifier: GPL-3.0-or-later
"""A plan is a list of changes, one for each service."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._runtime.recipe import Recipe
from .._service.request import Action
from .._service.revision import Revision
from .._service.service import Service
from .._service.settings import ResolvedConfig
from .._service.snapshot import Deployment
from .._service.store import Store
from .._sglang.flags import Flags


@dataclass(frozen=True)
class Change:
    service: Service
    store: Store
    old: Deployment | None
    action: Action = Action.NONE
    reasons: tuple[str, ...] = ()
    # The inventory is read with the live revision's grammar, until validation returns a change with the exact reading.
    config: ResolvedConfig = field(default_factory=lambda: ResolvedConfig({}, {}, {}))
    # This revision is to serve. A new one exists only after validation.
    revision: Revision | None = None
    validated: str = "not validated"

    @property
    def name(self) -> str:
        return self.service.name

    @property
    def live(self) -> Revision | None:
        return self.old.live if self.old else None

    @property
    def keys(self) -> Flags:
        return self.config.keys

    @property
    def replaced_keys(self) -> list[str]:
        return self.config.replaces(self.old.keys) if self.old else []

    @property
    def enables(self) -> bool:
        """Tell whether it is made to start at boot. Otherwise that stays as the operator has it."""
        return not self.old or self.old.held_back

    @property
    def recipe(self) -> Recipe | None:
        return self.service.recipe(self.live.requested_version if self.live else None)

    @property
    def python(self) -> str:
        return recipe.python if (recipe := self.recipe) else str(self.service.python)

    @property
    def kept_choices(self) -> dict[str, str]:
        """Return the parsers that `auto` has chosen before, which stay for as long as the model does."""
        live, model = self.live, (self.service.model, self.service.model_revision)
        return live.chosen if live and (live.model, live.settings.get("model_revision")) == model else {}


@dataclass(frozen=True)
class Done:
    """A change ended with this revision serving, and came about in this way."""

    revision: Revision | None = None
    outage: float | None = None
    handover: str | None = None
    plain_because: str | None = None
