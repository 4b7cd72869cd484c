# SPDX-License-Identifier: GPL-3.0-or-later
"""The parser checks against a stand-in server. Links name the public reports that a test plays back."""

import itertools
import time

import pytest
from scripted_server import TIME, WEATHER, Answer, ScriptedServer, failed, good

KIMI_CALL = "<|tool_calls_section_begin|><|tool_call_begin|>functions.get_time:0<|tool_call_argument_begin|>{}"
CALL_CHECKS = {"tool_calls", "tool_calls_streamed"}


def answering_calls_with(answer):
    return ScriptedServer(lambda request: request.wants_calls and answer)


def test_call_stuck_in_the_reasoning():
    """sglang/pull/19552: it shows only with thinking on."""
    stuck = Answer(reasoning="I need the time." + KIMI_CALL)
    outcomes = ScriptedServer(lambda request: request.wants_calls and request.thinks and stuck).verify()
    assert failed(outcomes) == CALL_CHECKS
    assert "stuck in reasoning_content" in outcomes["tool_calls"].message


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        pytest.param((("get_weather", ""), TIME), "lacks its argument city", id="sglang/issues/31915 empty arguments"),
        pytest.param((WEATHER,), "1 of 2 tool calls", id="sglang/issues/37634 second call lost"),
        pytest.param(
            (("get_weather", '{"city": "Paris", "days": "2"}'), TIME), "wrong type", id="sglang/issues/35564 type"
        ),
        pytest.param((("get_weather", '{"city": "Paris", "days": true}'), TIME), "wrong type", id="true for a number"),
        pytest.param((("get_weather", '{"city": ' + "[" * 5000), TIME), "not a JSON object", id="endless nesting"),
        pytest.param((("get_weather", '{"city": "Pa'), TIME), "not a JSON object", id="sglang/issues/23363 cut"),
    ],
)
def test_loss_in_the_stream_only(calls, message):
    outcomes = ScriptedServer(lambda request: request.wants_calls and request.streamed and Answer(calls=calls)).verify()
    assert failed(outcomes) == {"tool_calls_streamed"}
    assert message in outcomes["tool_calls_streamed"].message


def test_answer_that_sometimes_lands_in_the_reasoning_is_retried():
    """sglang/issues/37645"""
    turns = itertools.cycle([Answer(reasoning="Paris."), Answer(reasoning="Paris."), None])
    outcome = ScriptedServer(lambda request: request.body["max_tokens"] > 256 and next(turns)).verify()["reasoning"]
    assert outcome.status == "passed"
    assert "after 2 bad of 3 attempts" in outcome.message


def test_answer_that_always_lands_in_the_reasoning_fails():
    outcome = ScriptedServer(lambda request: Answer(reasoning="Paris.")).verify()["reasoning"]
    assert outcome.status == "failed"
    assert "does not think" in outcome.message


def test_token_limit_is_inconclusive():
    outcomes = ScriptedServer(lambda request: Answer(reasoning="Let me", finish="length")).verify()
    assert not failed(outcomes)
    assert "max_tokens" in outcomes["reasoning"].message


@pytest.mark.parametrize(("parser", "fails"), [("minimax-append-think", False), ("minimax", True)])
def test_think_tags_in_content_by_design(parser, fails):
    """MiniMax-M2/issues/1"""

    def script(request):
        answer = good(request)
        return Answer(f"<think>Hm.</think>{answer.content}", calls=answer.calls)

    outcomes = ScriptedServer(script, info={"reasoning_parser": parser}).verify(reasoning_parser=parser)
    assert bool(failed(outcomes)) == fails
    assert outcomes["reasoning_streamed"].status == ("failed" if fails else "passed")


def test_parser_on_the_gateway_only():
    """sglang/issues/35148"""
    outcome = ScriptedServer(lambda request: Answer("<think>Hm.</think>Paris"), info=None).verify()["reasoning"]
    assert outcome.status == "failed"
    assert "set it on the workers too" in outcome.message


@pytest.mark.parametrize(
    "leak",
    [
        KIMI_CALL,
        '<tool_call>\n{"name": "get_time", "arguments": {}}\n</tool_call>',
        "<tool_call>\n<function=get_time>\n</function>\n</tool_call>",
        "<minimax:tool_call>",
        "<\uff5ctool▁calls▁begin\uff5c>",
        "<\uff5cDSML\uff5cfunction_calls>",
        "[TOOL_CALLS]get_time[ARGS]{}",
        "<|tool_call>call:get_time{}<tool_call|>",
        '<|python_tag|>{"name": "get_time"}',
        "",
    ],
)
def test_leaked_or_swallowed_call_fails(leak):
    outcomes = answering_calls_with(Answer(leak, "Hm.")).verify()
    assert failed(outcomes) == CALL_CHECKS
    assert "parser qwen does not fit" in outcomes["tool_calls"].message


@pytest.mark.parametrize(
    "answer",
    [
        Answer("I have no tools."),
        Answer('<tool_call>\n{"name": get_time}\n</tool_call>'),
        Answer(calls=(("get_weather", '{"city": "Paris"}'),)),
        Answer(calls=(WEATHER, TIME), reasoning="I should use <tool_call> tags."),
        Answer("tools are not supported", status=400),
    ],
)
def test_mistakes_of_the_model_are_inconclusive(answer):
    outcomes = answering_calls_with(answer).verify()
    assert {outcomes[name].status for name in CALL_CHECKS} == {"inconclusive"}


def test_model_that_makes_one_call_at_a_time_passes():
    assert answering_calls_with(Answer(calls=(WEATHER,))).verify()["tool_calls_streamed"].status == "passed"


def test_leaks_count_only_where_a_parser_is_expected():
    server = ScriptedServer(
        lambda request: Answer("<think>Hm.</think>" + (KIMI_CALL if request.wants_calls else "Paris, 21")),
        info={"reasoning_parser": None, "tool_call_parser": None},
    )
    assert not failed(server.verify(reasoning_parser=None, tool_call_parser=None))
    assert failed(server.verify(reasoning_parser=None)) == CALL_CHECKS
    assert "has no reasoning parser" in server.verify(reasoning_parser="auto")["reasoning"].message


def test_missing_parser_fails_even_when_the_model_does_not_show_it():
    server = ScriptedServer(lambda request: Answer("Paris."), info={"reasoning_parser": None})
    assert server.verify()["reasoning"].status == "failed"
    assert server.verify(reasoning_parser="auto")["reasoning"].status == "inconclusive"


@pytest.mark.parametrize(
    ("parser", "is_on"),
    [
        ("deepseek-v3", lambda body: body.get("chat_template_kwargs", {}).get("thinking")),
        ("gemma4", lambda body: body.get("chat_template_kwargs", {}).get("enable_thinking")),
        ("mistral", lambda body: body.get("reasoning_effort") == "high"),
        ("minimax-m3", lambda body: body.get("chat_template_kwargs", {}).get("thinking_mode") == "enabled"),
    ],
)
def test_thinking_is_switched_on_the_way_of_the_family(parser, is_on):
    server = ScriptedServer(lambda request: Answer("Paris.", "Hm." if is_on(request.body) else ""))
    assert server.verify(reasoning_parser=parser)["reasoning"].status == "passed"


def test_named_parser_on_a_server_without_chat_is_not_passed_over():
    outcomes = ScriptedServer(embedding=[1.0]).verify(tool_call_parser="auto")
    assert outcomes["reasoning"].status == "inconclusive"
    assert "tool_calls" not in outcomes


def test_markup_search_is_linear_in_a_looping_answer():
    began = time.process_time()
    assert not failed(answering_calls_with(Answer("<" + "tool_call" * 10_000)).verify(skip=["tool_calls_streamed"]))
    assert time.process_time() - began < 2
