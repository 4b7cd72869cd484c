# SPDX-License-Identifier: GPL-3.0-or-later
"""The gateway passes its clients' key on to the workers, so a new key has to reach both in step.

Meanwhile the gateway takes either key, and a changed replica waits outside while others serve under the old one.
Once half of every model's replicas have the new key, one restart exchanges the two halves and drops the old key.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from .._errors import Failure, Refused
from .._http import Client
from .._sglang import server
from .roster import Member
from .settings import Settings

_ANSWER_SECONDS = 5


def in_transition(old: Settings | None, new: Settings) -> Settings:
    """Return the settings with which the gateway serves until its workers have the new key."""
    if not old or not old.api_key or (new.api_key == old.api_key and not old.keys_to_come):
        return new
    others = [key for key in old.keys_to_come if key not in (old.api_key, new.api_key)]
    if others and new.api_key != old.api_key:
        raise Refused(
            "an earlier replacement of the key is unfinished: roll out with that key, or the one before, first"
        )
    return replace(new, api_key=old.api_key, keys_to_come=[*others, new.api_key])


def switched(settings: Settings, members: Mapping[str, Member]) -> tuple[Settings, dict[str, Member]] | None:
    """Return the gateway and its workers under the new key alone, if the time for that has come."""
    if not settings.keys_to_come:
        return None
    final = replace(settings, api_key=settings.keys_to_come[-1], keys_to_come=[])
    asked = {name: member for name, member in members.items() if member.parked or not member.out}
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda member: model_and_key(member.url, [final.api_key, *settings.keys]), asked.values())
        live = {name: answer for name, answer in zip(asked, answers, strict=True) if answer}
    votes: dict[str, int] = defaultdict(int)
    for model, key in live.values():
        votes[model] += 1 if key == final.api_key else -1
    if min(votes.values(), default=0) < 0:
        return None
    behind = {name: key != final.api_key for name, (_model, key) in live.items()}
    return final, {
        **members,
        **{name: Member(members[name].url, out=late, parked=late) for name, late in behind.items()},
    }


def of_worker(url: str, settings: Settings) -> str:
    found = model_and_key(url, settings.keys) if settings.keys_to_come else None
    return found[1] if found else settings.api_key


def refuses(url: str, key: str) -> bool:
    return server.refuses_key(Client(url, key, _ANSWER_SECONDS, validate_certs=False))


def model_and_key(url: str, keys: list[str]) -> tuple[str, str] | None:
    """Return what a worker serves, and the first of these keys that it takes."""
    for key in dict.fromkeys(keys):
        with suppress(Failure):
            return server.listed_models(Client(url, key, _ANSWER_SECONDS, validate_certs=False))[0]["id"], key
    return None
