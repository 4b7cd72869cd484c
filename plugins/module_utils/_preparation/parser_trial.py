# SPDX-License-Identifier: GPL-3.0-or-later
"""A new parser is tried on the live server, which can show that it is wrong for the model at no outage."""

from __future__ import annotations

from .._checks import trial
from .._checks.expectations import Expectations
from .._errors import Refused
from .._http import Client
from .._plan.change import Change
from .._report import Report
from .._service import settings
from .._service.request import Action
from .._service.revision import Revision
from .._sglang import command as sglang
from .._sglang.flags import value_of

# A server that is this busy is left to the checks.
_ANSWER_SECONDS = 30
# A server without the parser for gpt-oss trims the token that ends a call.
_UNTRIED = (None, "auto", "gpt-oss")
_CHECK_OF = dict(zip(sglang.PARSERS, ("reasoning", "tool_calls"), strict=True))


def require_fitting(change: Change, revision: Revision, report: Report) -> None:
    old = change.old
    if not old or not old.is_healthy or not old.runs_its_revision or change.action is Action.ROLLBACK:
        return
    touched = settings.touched(old.live.settings, revision.settings)
    writes_alike = not any(word in name for name in touched for word in ("model", "runtime", "template", "tokenizer"))
    # What `auto` would choose is known from the template, and a trial is not quite a chat request.
    named = {flag: value_of(revision.flags, flag) for flag in sglang.PARSERS if flag in touched}
    doubted = [flag for flag, name in named.items() if name not in (*_UNTRIED, revision.chosen.get(flag))]
    if not (doubted and writes_alike and not old.altered_paths and not old.moved_links):
        return
    report.say("trying the new parser on the live server")
    client = Client(old.live.url, value_of(old.keys, sglang.API_KEY), _ANSWER_SECONDS, validate_certs=False)
    found = trial.objections(
        client, Expectations.from_options(change.service.policy.expect, **sglang.parsers(revision.flags))
    )
    if checks := [_CHECK_OF[flag] for flag in doubted if _CHECK_OF[flag] in found]:
        raise Refused(
            f"tried on the live server, the check {checks[0]} fails: {found[checks[0]]}. "
            f"If that is meant, add {checks[0]} to expect.skip"
        )
