# SPDX-License-Identifier: GPL-3.0-or-later
import argparse

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang import flags
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang.inspector import grammar_of
from hypothesis import given, settings
from hypothesis import strategies as st


class DeprecatedAction(argparse.Action):
    error_message = "--old was removed; use --new."


PARSER = argparse.ArgumentParser()
PARSER.add_argument("--tp-size", "--tensor-parallel-size", type=int)
PARSER.add_argument("--fraction", type=float)
PARSER.add_argument("--label")
PARSER.add_argument("--json")
PARSER.add_argument("--sizes-decode", type=int, nargs="+")
PARSER.add_argument("--sizes-prefill", type=int, nargs="+")
PARSER.add_argument("--tags", nargs="+")
PARSER.add_argument("--header", action="append")
PARSER.add_argument("--mode", choices=["on", "off", "auto"])
PARSER.add_argument("--parser", type=str.lower, choices=["qwen"])
PARSER.add_argument("--quiet", action="store_true")
PARSER.add_argument("--overlap", action=argparse.BooleanOptionalAction)
PARSER.add_argument("--old", action=DeprecatedAction, nargs="?")
GRAMMAR = grammar_of(PARSER)


def argv(args):
    return flags.argv(flags.interpret(args, GRAMMAR), GRAMMAR)


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({"tp": 4}, ["--tp-size", "4"]),
        ({"tp_size": "4"}, ["--tp-size", "4"]),
        ({"tensor-parallel-size": 4, "tp": 4}, ["--tp-size", "4"]),
        ({"quiet": True}, ["--quiet"]),
        ({"quiet": "yes"}, ["--quiet"]),
        ({"quiet": "False"}, []),
        ({"overlap": False}, ["--no-overlap"]),
        ({"no-overlap": True}, ["--no-overlap"]),
        ({"mode": False}, ["--mode", "off"]),
        ({"sizes-decode": [1, 2]}, ["--sizes-decode", "1", "2"]),
        ({"sizes-decode": "1, 2"}, ["--sizes-decode", "1", "2"]),
        ({"sizes-decode": []}, []),
        ({"header": ["a", "b"]}, ["--header", "a", "--header", "b"]),
        ({"json": {"a": [True, None]}}, ["--json", '{"a": [true, null]}']),
        ({"json": [1, 2]}, ["--json", "[1, 2]"]),
        ({"label": "--config"}, ["--label=--config"]),
    ],
)
def test_each_way_of_writing_gives_the_full_flag(args, expected):
    assert argv(args) == expected


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ({"tp": 2, "tp-size": 4}, "twice"),
        ({"quiet": "maybe"}, "switch"),
        ({"label": True}, "quotes"),
        ({"tags": ["a", "--quiet"]}, "dash"),
    ],
)
def test_what_is_ambiguous_is_refused(args, cause):
    with pytest.raises(Refused, match=cause):
        argv(args)


@settings(derandomize=True, deadline=None)
@given(st.text().filter(lambda text: text != "--"))
def test_the_parser_gets_any_text_back(text):
    assert PARSER.parse_args(argv({"label": text, "quiet": True})).label == text


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [("fraction", "0.80", "0.8"), ("fraction", "1", "1.0"), ("json", '{"b":1,"a":2}', '{"a": 2, "b": 1}')],
)
def test_equal_values_mean_the_same(name, first, second):
    assert flags.meaning(name, [first], GRAMMAR) == flags.meaning(name, [second], GRAMMAR)


def test_text_that_looks_like_a_number_keeps_its_spelling():
    assert flags.meaning("label", ["1.10"], GRAMMAR) != flags.meaning("label", ["1.1"], GRAMMAR)


def test_every_objection_is_listed_at_once():
    wrong = flags.interpret({"tp-siez": 1, "sizes": 1, "old": True, "mode": "of", "quiet": True}, GRAMMAR)
    assert flags.objections(wrong, GRAMMAR) == [
        "unrecognized flag --tp-siez. Did you mean --tp-size?",
        "unrecognized flag --sizes. Did you mean --sizes-decode or --sizes-prefill?",
        "--old was removed; use --new.",
        "invalid choice 'of' for --mode. Did you mean off?",
    ]


def test_a_converted_value_is_doubted_only_beside_a_certain_fault():
    assert flags.objections({"parser": ["QWEN"]}, GRAMMAR) == []
    assert "Did you mean qwen?" in flags.objections({"parser": ["qwen25"], "old": []}, GRAMMAR)[1]
