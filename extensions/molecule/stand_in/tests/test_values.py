# SPDX-License-Identifier: GPL-3.0-or-later
"""Whatever a value contains, the process receives exactly that through real systemd, or it is refused."""

from __future__ import annotations

import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

from lab.deployment import changed

SYNTAX = [*" \t\n\r\"'`\\$%#;=-@{}", "$HOME", "${HOME}", "$$", "%n", "%%", "\\n", "\\\n", "\\x41", "{{ 1 }}", "{% x %}"]
PASSABLE = st.characters(min_codepoint=1, exclude_categories=["Cs", "Cn"])
TEXT = st.lists(st.sampled_from(SYNTAX) | PASSABLE, max_size=8).map("".join)


def drawn_values(count):
    """A rollout per example would take minutes, so the examples are drawn first and deployed together."""
    values = {}

    @seed(20260101)
    @settings(max_examples=count, database=None, phases=[Phase.generate])
    @given(TEXT)
    def draw(text):
        values[text] = None

    draw()
    return [*SYNTAX, *values]


@pytest.mark.parametrize("debian", [12, 13])
def test_process_receives_exactly_the_values(boot, api, debian):
    machine = boot(system=f"debian{debian}")
    values = drawn_values(300)
    # An item of a list that starts with a dash would be read as a flag; a single value need not be.
    tags = [value for value in values if not value.startswith("-")]
    env = {f"VALUE_{number}": value for number, value in enumerate(values)}
    service = changed(api, args={"tags": tags, "label": "--" + "".join(SYNTAX)}, env=env)
    machine.deploy(service)

    received = machine.client(api).request("/server_info").json()
    assert received["tags"] == tags
    assert received["label"] == service["args"]["label"]
    assert {name: value for name, value in machine.environment(api).items() if name in env} == env
    assert not machine.deploy(service).changed


def test_values_that_cannot_be_passed_are_refused(serving, api):
    pid = serving.pid(api)
    for changes, cause in [
        ({"args": {"label": "a\0b"}}, "label"),
        ({"args": {"tags": ["a", "--port"]}}, "tags"),
        ({"env": {"VALUE": "x" * 200_000}}, "VALUE"),
        ({"unit": {"Service": {"Nice": "5\nUser=root"}}}, "Nice"),
    ]:
        run = serving.attempt(changed(api, **changes))
        assert not run.ok
        assert cause in run.error
    assert serving.pid(api) == pid
