# SPDX-License-Identifier: GPL-3.0-or-later
"""A healthy revision is committed, and a faulty one is held against it. The server is a stand-in."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._checks import fingerprint
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.baseline import Baseline
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.fingerprint import Kinship
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.outcome import Answer as Seen
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.outcome import Fingerprint, Outcome, overall
from scripted_server import WEATHER, Answer, ScriptedServer

SALAD = Answer("lamp_id Straße 窓口 quietly verwaltung oboe")
SURE = Seen(True, True, ["It", " is", " so"], [0, 1, 2])
HEALTHY = Fingerprint("/chat", [SURE] * 6, nats=2.0)


def after_a_change(script, touched=("runtime",), kinship=Kinship.SAME):
    """Return the blocking failures by name, and all outcomes."""
    before, behaviour = ScriptedServer().judged()
    assert overall(list(before.values())) == "passed"
    baseline = Baseline(list(before.values()), list(before.values()), touched, kinship, behaviour)
    outcomes, _behaviour = ScriptedServer(script).judged(baseline)
    return {each.name: each.message for each in baseline.blocking(list(outcomes.values()))}, outcomes


def only_text(answer):
    return lambda request: "tools" not in request.body and answer


def test_the_same_answers_are_committed():
    blocking, outcomes = after_a_change(lambda _request: None)
    assert not blocking and outcomes["fingerprint"].status == "passed"


def test_random_tokens_from_the_same_model_are_rolled_back():
    """sglang/issues/21132"""
    blocking, _outcomes = after_a_change(lambda _request: SALAD, {"ep-size"})
    assert "it passed at the last good revision" in blocking["generation"]


def test_another_model_may_be_weaker():
    blocking, outcomes = after_a_change(only_text(Answer("I cannot say.")), {"model"}, Kinship.OTHER)
    assert not blocking and outcomes["generation"].status == "inconclusive"


def test_a_template_that_now_rejects_tool_results_is_rolled_back():
    def script(request):
        return request.body["messages"][-1]["role"] == "tool" and Answer("not a mapping", status=400)

    assert set(after_a_change(script, {"chat-template"})[0]) == {"tool_result"}


@pytest.mark.parametrize(
    ("answer", "marker"),
    [
        (Answer("ItĠisĠParis.Ċ"), "Ġ"),
        (Answer("It▁is▁Paris."), "▁"),
        (Answer("It is Paris.<|im_end|>\n<|im_start|>user\nAnd Peru?", finish="length"), "<|im_end|>"),
        (Answer("It is Paris.<|eot_id|>"), "<|eot_id|>"),
        (Answer("It is Paris.<end_of_turn>"), "<end_of_turn>"),
    ],
)
def test_tokenizer_and_turn_markers_fail_even_without_a_baseline(answer, marker):
    generation = ScriptedServer(only_text(answer)).verify()["generation"]
    assert generation.status == "failed" and marker in generation.message


def test_arguments_that_stream_as_nothing_are_pointed_out_and_block_if_they_were_whole():
    """vllm/issues/28806"""

    def script(request):
        return request.streamed and request.wants_calls and Answer(calls=(WEATHER, ("get_time", "")))

    first = ScriptedServer(script).verify()["tool_calls_streamed"]
    assert first.status == "inconclusive" and "get_time are empty" in first.message
    assert set(after_a_change(script)[0]) == {"tool_calls_streamed"}


def test_a_pass_by_chance_binds_nobody():
    assert Baseline([Outcome("parallel", "passed", "")]).binds("parallel")
    assert not Baseline([Outcome("parallel", "passed", "", by_chance=True)]).binds("parallel")


@pytest.mark.parametrize(
    ("changes", "kinship", "fault"),
    [
        ({"nats": 2.15}, Kinship.SAME, ""),
        ({"nats": 2.8}, Kinship.SAME, "2.80 nats a token, against 2.00"),
        ({"nats": 2.8}, Kinship.SIBLING, ""),
        ({"nats": 4.0}, Kinship.SIBLING, "4.00 nats"),
        ({"nats": 4.0}, Kinship.OTHER, ""),
        ({"nats": 11.0, "answers": [replace(SURE, is_right=False)] * 6}, Kinship.OTHER, "11.00 nats"),
        ({"answers": [replace(SURE, is_right=False)] * 2 + [SURE] * 4}, Kinship.SAME, ""),
        ({"answers": [replace(SURE, is_right=False)] * 4 + [SURE] * 2}, Kinship.SAME, "4 of 6 questions wrongly"),
        ({"answers": [replace(SURE, has_ended=False)] * 6}, Kinship.SAME, "does not end 6 of 6"),
        ({"answers": [replace(SURE, has_ended=False)] * 6}, Kinship.SIBLING, ""),
        ({"answers": [Seen(False, False, is_pending=True)] * 6}, Kinship.SAME, ""),
        ({"answers": [replace(SURE, tokens=["It", " was"])] * 6}, Kinship.SAME, "in 6 answers it leaves a word"),
    ],
)
def test_drift_passes_and_damage_does_not(changes, kinship, fault):
    verdict = fingerprint.judge(HEALTHY, replace(HEALTHY, **changes), kinship, same_prompts=True)
    assert verdict.status == ("failed" if fault else "passed") and fault in verdict.message


def test_an_answer_may_turn_where_the_model_was_in_doubt():
    before = replace(HEALTHY, answers=[replace(SURE, sure=[0, 2])] * 6)
    now = replace(HEALTHY, answers=[replace(SURE, tokens=["It", " was", " not"])] * 6)
    assert fingerprint.judge(before, now, Kinship.SAME, same_prompts=True).status == "passed"


@pytest.mark.parametrize(("vector", "status"), [([0.6, 0.79], "passed"), ([0.9, 0.1], "failed"), ([0, 0], "failed")])
def test_an_embedding_keeps_its_direction(vector, status):
    before, now = Fingerprint("/embed", vector=[0.6, 0.8]), Fingerprint("/embed", vector=vector)
    assert fingerprint.judge(before, now, Kinship.SAME, same_prompts=True).status == status


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ({"same_process": "passed", "api_key": "passed"}, "inconclusive"),
        ({"same_process": "passed", "generation": "inconclusive"}, "inconclusive"),
        ({"same_process": "passed", "generation": "passed"}, "passed"),
    ],
)
def test_checks_that_proved_nothing_have_not_passed(statuses, expected):
    assert overall([Outcome(name, status, "") for name, status in statuses.items()]) == expected


def test_a_sampler_that_now_gives_random_tokens_is_rolled_back():
    assert set(after_a_change(lambda request: "top_k" in request.body and SALAD)[0]) == {"sampling"}


@pytest.mark.parametrize(("touched", "blocks"), [({"log-level"}, False), ({"tool-call-parser"}, True)])
def test_a_check_that_the_old_revision_never_met_blocks_only_a_change_of_its_subject(touched, blocks):
    failure, old = Outcome("long_arguments", "failed", ""), [Outcome("generation", "passed", "")]
    assert bool(Baseline(old, old, touched).blocking([failure])) == blocks
    assert Baseline(latest=[*old, Outcome("sampling", "passed", "")], touched=touched).blocking([failure])


def test_a_pool_may_shrink_below_the_context():
    assert not Baseline([Outcome("kv_pool", "passed", "")], touched={"speculative-algorithm"}).binds("kv_pool")


def test_an_embedding_model_that_no_longer_finds_the_answers_is_rolled_back():
    topics = [("Japan", "tokyo"), ("banana", "yellow"), ("planet", "earth"), ("hot", "cold"), ("Germany", "german")]

    def embed(body):
        return {"data": [{"embedding": [0.1, *(float(any(w in body["input"] for w in each)) for each in topics)]}]}

    before, behaviour = ScriptedServer(embedding=[], routes={"/v1/embeddings": embed}).judged()
    baseline = Baseline(list(before.values()), kinship=Kinship.SIBLING, fingerprint=behaviour)
    outcomes, _behaviour = ScriptedServer(embedding=[0.3, 0.1]).judged(baseline)
    assert outcomes["fingerprint"].status == "failed" and "questions wrongly" in outcomes["fingerprint"].message
