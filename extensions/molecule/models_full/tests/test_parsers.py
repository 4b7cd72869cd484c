# SPDX-License-Identifier: GPL-3.0-or-later
"""The tiny models with right and wrong parsers."""

from __future__ import annotations

import json
import shlex
from pathlib import Path

import pytest

CHECKS = ["reasoning", "reasoning_streamed", "tool_calls", "tool_calls_streamed", "tool_result"]
ALL_PASSED = dict.fromkeys([*CHECKS, "same_process"], "passed")


@pytest.fixture
def check(server, module):
    def parser_check(**options):
        result = module("sglang_parser_check", api_key=server.service["api_key"], **options)
        return {each["name"]: each["status"] for each in result["checks"]}, result.get("msg", "")

    return parser_check


def serve_unchecked(server, model, reasoning, tools):
    """The rollout would not let a wrong parser stay."""
    server.change(
        model=f"/lab/models/{model}", reasoning_parser=reasoning, tool_call_parser=tools, expect={"skip": CHECKS}
    )


def parsers_of(server):
    info = server.client.request("/model_info").json()
    return info["reasoning_parser"], info["tool_call_parser"]


@pytest.mark.usefixtures("qwen")
def test_qwen_markup(server, check, module):
    assert parsers_of(server) == ("qwen3", "qwen")
    assert check(reasoning_parser="qwen3", tool_call_parser="qwen")[0] == ALL_PASSED
    health = module("sglang_health", api_key=server.service["api_key"], prompts=[{"prompt": "?", "contains": "paris"}])
    assert {each["status"] for each in health["checks"]} == {"passed"}


@pytest.mark.usefixtures("qwen")
def test_too_few_tokens_is_inconclusive(check):
    assert check(max_tokens=3) == (ALL_PASSED | dict.fromkeys(CHECKS, "inconclusive"), "")


def test_reasoning_parser_on_a_model_that_does_not_think(server, check):
    serve_unchecked(server, "tiny-plain", "qwen3", "none")
    _statuses, message = check(reasoning_parser="qwen3", tool_call_parser="qwen")
    assert "reasoning: the whole answer is in reasoning_content" in message
    assert "tool_calls: <tool_call> leaks into content: the server has no tool-call parser" in message


def test_minimax_append_think_passes_and_a_parser_that_swallows_calls_fails(server, check):
    serve_unchecked(server, "tiny-qwen", "minimax-append-think", "qwen3_coder")
    statuses, message = check()
    assert statuses == ALL_PASSED | {"tool_calls": "failed", "tool_calls_streamed": "failed"}
    assert "neither a tool call nor an answer arrived: the tool-call parser qwen3_coder does not fit" in message


def test_kimi_markup_without_parsers(server, check):
    serve_unchecked(server, "tiny-kimi", "none", "none")
    statuses, message = check(reasoning_parser="kimi_k2", tool_call_parser="kimi_k2")
    assert statuses == ALL_PASSED | dict.fromkeys(CHECKS, "failed")
    assert "</think> leaks into content: the server has no reasoning parser" in message
    assert "<|tool_calls_section_begin|> leaks into content: the server has no tool-call parser" in message


def test_kimi_markup_with_wrong_parsers(server, check):
    serve_unchecked(server, "tiny-kimi", "kimi", "qwen")
    statuses, message = check()
    assert statuses == ALL_PASSED | dict.fromkeys(CHECKS, "failed")
    assert "the reasoning parser kimi does not fit this model" in message
    assert "the tool-call parser qwen does not fit this model" in message


def test_auto_chooses_kimi_and_says_so(server, check):
    run = server.change(model="/lab/models/tiny-kimi", reasoning_parser=None, tool_call_parser=None, expect=None)
    assert "the chat template has <|tool_calls_section_begin|>" in run.output
    assert parsers_of(server) == ("kimi_k2", "kimi_k2")
    assert check()[0] == ALL_PASSED


def test_a_wrong_parser_that_comes_with_a_new_model_is_rolled_back_and_not_tried_again(qwen):
    wrong = {"model": "/lab/models/tiny-kimi", "tool_call_parser": "qwen"}
    assert "check tool_calls failed" in qwen.attempt(**wrong).error
    qwen.assert_last_good_serves()
    pid = qwen.pid
    assert "force" in qwen.attempt(**wrong).error
    assert qwen.pid == pid


def test_a_right_parser_under_another_name_passes_its_trial(qwen):
    run = qwen.change(
        reasoning_parser="deepseek-r1", tool_call_parser="hermes", expect={"skip": ["tool_calls_streamed"]}
    )
    assert "trying the new parser" in run.output


def test_the_openai_client_can_use_the_calls_that_pass(qwen):
    script = (Path(__file__).parent / "openai_calls.py").read_text()
    python = qwen.machine.argv(qwen.service)[0]
    printed = qwen.machine.host.shell(f"OPENAI_API_KEY={qwen.service['api_key']} {python} -c {shlex.quote(script)}")
    assert json.loads(printed) == [[{"city": "Paris", "days": 2}, {}]] * 2
