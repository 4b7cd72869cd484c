# SPDX-License-Identifier: GPL-3.0-or-later
"""The health checks against a stand-in server. Links name the public reports that a test plays back."""

import random
import threading

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.baseline import Baseline
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.expectations import (
    CHECK_NAMES,
    Expectations,
    Prompt,
)
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._http import Client
from scripted_server import WEATHER, Answer, ScriptedServer, failed

# These apply to other servers, and have tests of their own.
NOT_SCRIPTED = ("image", "lora", "long_arguments", "json_schema", "fingerprint")
BANGS = Answer("!" * 40, finish="length")


def test_good_server_passes_everything_over_http_and_its_key_stays_out():
    server = ScriptedServer(key="sesame", info={"speculative_algorithm": "EAGLE"}, meta={"spec_verify_ct": 40})
    with server.listening() as url:
        outcomes = server.verify(client=Client(url + "/v1", "sesame"), prompts=[Prompt("Where?", contains="paris")])
    assert set(outcomes) == {*CHECK_NAMES, "prompt_1", "same_process"} - {"prompts", *NOT_SCRIPTED}
    assert {outcome.status for outcome in outcomes.values()} == {"passed"}
    assert "sesame" not in repr(outcomes)


def test_token_loop_fails():
    """sglang/issues/35723"""
    outcomes = ScriptedServer(lambda request: Answer("Paris is" + " the" * 40, finish="length")).verify()
    assert outcomes["generation"].status == "failed"
    assert "repeats ' the'" in outcomes["generation"].message


def test_garbage_on_long_prompts_only():
    """sglang/issues/10569"""
    outcomes = ScriptedServer(lambda request: request.tokens > 5000 and BANGS).verify()
    assert failed(outcomes) == {"long_prompt"}
    assert outcomes["long_prompt"].answer == BANGS.content


def test_garbage_under_concurrency_only():
    """sglang/issues/1742"""
    together = threading.Barrier(4, timeout=10)

    def script(request):
        return request.body["max_tokens"] > 1 and together.wait() == 0 and BANGS

    assert failed(ScriptedServer(script).verify(skip=set(CHECK_NAMES) - {"parallel"})) == {"parallel"}


@pytest.mark.parametrize("sightings", [1, 2], ids=["long prompt, as on sm120", "cached prefix, sglang/issues/20043"])
def test_crash_ends_the_run_while_the_request_hangs(sightings):
    crashed, released = threading.Event(), threading.Event()

    def script(request):
        if request.tokens > 5000 and [seen.text for seen in server.requests].count(request.text) == sightings:
            crashed.set()
            released.wait()

    server = ScriptedServer(script)
    outcomes = server.verify(alive=lambda: not crashed.is_set())
    released.set()
    assert list(outcomes) == ["generation", "kv_pool", "same_process"]
    assert outcomes["same_process"].status == "failed"
    assert "long_prompt" in outcomes["same_process"].message


def test_restart_between_requests_is_seen_without_a_pid():
    server = ScriptedServer(lambda request: server.info.update(random_seed=7))
    assert failed(server.verify()) == {"same_process"}


def test_wedged_server_gets_one_more_request_and_no_other_check():
    released = threading.Event()
    hung = []

    def script(request):
        if hung or request.tokens > 5000:
            hung.append(request)
            released.wait()

    server = ScriptedServer(script)
    with server.listening() as url:
        client = Client(url)
        client.post = lambda path, body, timeout=None: Client.post(
            client, path, body, 0.05 if hung or len(str(body)) > 20_000 else 30
        )
        outcomes = server.verify(client=client)
        released.set()
    assert list(outcomes) == ["generation", "kv_pool", "responsive"]
    assert failed(outcomes) == {"responsive"}


def test_weak_model_is_inconclusive():
    outcomes = ScriptedServer(lambda request: Answer("I like trains.")).verify()
    assert not failed(outcomes)
    assert {outcomes[name].status for name in ("generation", "reasoning", "tool_calls")} == {"inconclusive"}


def test_good_server_with_five_percent_bad_answers_is_never_blocked():
    faults = [
        BANGS,
        Answer(),
        Answer(reasoning="It is Paris."),
        Answer("<think>Hm.</think>Paris"),
        Answer('<tool_call>{"name": "get_time", "arguments": {}}</tool_call>'),
        Answer(calls=(WEATHER,)),
        Answer("out of luck", status=500),
        Answer("It is", finish="abort"),
    ]
    chance = random.Random(5)
    bad = []

    def script(request):
        if chance.random() < 0.05:
            bad.append(chance.choice(faults))
            return bad[-1]
        return None

    server = ScriptedServer(script, context=2048)
    for _run in range(200):
        assert Baseline().blocking(list(server.verify(prompts=[Prompt("Where?", "Paris")]).values())) == []
    assert len(bad) > 150


@pytest.mark.parametrize(("context", "pool"), [(512, 4096), (2048, 4096), (262_144, 4578), (262_144, 500_000)])
def test_long_prompt_fits_the_server(context, pool):
    server = ScriptedServer(context=context, info={"max_total_num_tokens": pool})
    server.verify(skip=set(CHECK_NAMES) - {"long_prompt"})
    longest = max(server.requests, key=lambda request: request.tokens)
    room = min(context, pool, 11_000)
    assert room * 0.8 < longest.tokens + longest.body["max_tokens"] <= room


@pytest.mark.parametrize(
    ("info", "floor", "status"),
    [
        ({"max_total_num_tokens": 4578}, None, "failed"),
        ({"max_total_num_tokens": 4578}, 4000, "passed"),
        ({"max_total_num_tokens": 4578, "max_total_tokens": 4578}, None, "inconclusive"),
        ({"max_total_num_tokens": 180_191}, None, "inconclusive"),
        ({"max_total_num_tokens": 300_000}, None, "passed"),
        ({"max_total_num_tokens": 300_000}, 400_000, "failed"),
    ],
)
def test_kv_pool(info, floor, status):
    assert ScriptedServer(context=262_144, info=info).verify(min_kv_tokens=floor)["kv_pool"].status == status


@pytest.mark.parametrize(
    ("algorithm", "steps", "floor", "status", "length"),
    [
        ("EAGLE", 40, None, "passed", 3),
        ("EAGLE", 40, 3.5, "failed", 3),
        ("EAGLE", 120, None, "inconclusive", 1),
        ("EAGLE", 0, None, "failed", None),
        (None, 0, 2, "failed", None),
    ],
)
def test_speculation(algorithm, steps, floor, status, length):
    server = ScriptedServer(info={"speculative_algorithm": algorithm}, meta={"spec_verify_ct": steps})
    outcome = server.verify(min_accept_length=floor)["speculation"]
    assert (outcome.status, outcome.value) == (status, length)


@pytest.mark.parametrize(("last", "status"), [(1e15, "failed"), (1e-3, "passed")])
def test_speed_against_the_last_good_revision(last, status):
    expected = Expectations(min_speed_ratio=0.8, last_tokens_per_second=last)
    assert ScriptedServer().verify(**vars(expected))["speed"].status == status


def test_own_prompts():
    prompts = [Prompt("a", contains="PARIS"), Prompt("b", matches=r"^\d+$"), Prompt("cut", contains="Rome")]
    server = ScriptedServer(lambda request: request.text == "cut" and Answer("It is", finish="length"))
    outcomes = server.verify(prompts=prompts)
    assert [outcomes[f"prompt_{number}"].status for number in (1, 2, 3)] == ["passed", "failed", "inconclusive"]


def test_anchored_pattern_ignores_the_line_breaks_after_the_thinking():
    server = ScriptedServer(lambda request: request.text == "17 * 23" and Answer("\n\n391", "Hm."))
    assert server.verify(prompts=[Prompt("17 * 23", matches=r"^\d+$")])["prompt_1"].status == "passed"


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": 0},
        {"prompts": [{"prompt": "a", "matches": "("}]},
        {"prompts": [{"prompt": "a", "contains": ""}]},
        {"prompts": [{"prompt": "a", "contains": None, "matches": None}]},
    ],
)
def test_bad_expectations_are_refused(options):
    with pytest.raises(Refused):
        Expectations.from_options(options)


def test_key_that_is_not_enforced_fails():
    server = ScriptedServer()
    with server.listening() as url:
        assert failed(server.verify(client=Client(url, "sesame"))) == {"api_key"}


def test_wrong_key_is_named():
    server = ScriptedServer(key="sesame")
    with server.listening() as url:
        assert "401" in server.verify(client=Client(url, "barley"))["responsive"].message


@pytest.mark.parametrize(("vector", "status"), [([0.6, 0.8], "passed"), ([0, 0], "failed"), ([1, None], "failed")])
def test_embedding_server(vector, status):
    outcomes = ScriptedServer(embedding=vector).verify(reasoning_parser=None, tool_call_parser=None)
    assert {name: outcome.status for name, outcome in outcomes.items()} == {
        **dict.fromkeys(("generation", "long_prompt", "parallel"), status),
        "same_process": "passed",
    }


def test_broken_chat_template_fails():
    assert "generation" in failed(ScriptedServer(lambda request: Answer("'x' is undefined", status=400)).verify())


def test_prefill_server_gets_no_prompt():
    server = ScriptedServer(info={"disaggregation_mode": "prefill"})
    assert server.verify()["generation"].status == "inconclusive"
    assert server.requests == []
