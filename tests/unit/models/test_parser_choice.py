# SPDX-License-Identifier: GPL-3.0-or-later
import csv
import json
import os
import time
from pathlib import Path

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._models.parsers import choose_parsers, decide

from lab.tiny_models import write_models

TEMPLATES = Path(os.environ.get("GPUFLEET_TEST_DATA", "/nonexistent"), "templates")
ANSWERS = TEMPLATES / "expected.tsv"
ROWS = list(csv.DictReader(ANSWERS.read_text().splitlines(), delimiter="\t")) if ANSWERS.exists() else []
needs_templates = pytest.mark.skipif(not ROWS, reason="GPUFLEET_TEST_DATA is not set")

CHATML_CALLS = '<|im_start|>assistant <tool_call>{"name": 1}</tool_call>'


def names(parsers):
    return parsers.reasoning_parser, parsers.tool_call_parser


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_real_template_gets_its_stated_answer(row, tmp_path):
    folder = tmp_path / "Qwen3-Kimi-GLM-Thinking"
    folder.mkdir()
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": (TEMPLATES / row["file"]).read_text()}))
    chosen = choose_parsers(folder)
    for kind in ("reasoning_parser", "tool_call_parser"):
        stated = "-" if "negative control" in row["note"] else row[kind]
        assert stated == "?" or (getattr(chosen, kind) or "-") in stated.split("|")


@needs_templates
@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("qwen3-thinking-2507", "assistant\\n<think>\\n' }}\n{%- endif", "assistant\\n' }}\n{%- endif", (None, "qwen")),
        ("kimi-k2.5", "thinking is defined and thinking is false", "false", ("kimi_k2", "kimi_k2")),
        ("glm-5.1", "enable_thinking", "false", ("glm45", "glm47")),
        ("glm-5", "tc.name", "call['name']", ("glm45", "glm47")),
        ("qwen3.5-think", "reasoning_content", "preserve_thinking", ("qwen3", "qwen3_coder")),
        ("step-3.5-flash", "<im_patch>", "", ("step3p5", "step3p5")),
    ],
)
def test_other_releases_of_a_family(file, old, new, expected):
    template = (TEMPLATES / f"{file}.jinja").read_text()
    assert old in template
    assert names(decide(template.replace(old, new), "")) == expected


def test_tiny_models(tmp_path):
    write_models(tmp_path)
    assert {folder.name: names(choose_parsers(folder)) for folder in tmp_path.iterdir()} == {
        "tiny-qwen": ("qwen3", "qwen"),
        "tiny-kimi": ("kimi_k2", "kimi_k2"),
        "tiny-plain": (None, "qwen"),
    }


def test_older_name_is_used_where_only_that_is_accepted():
    template = f"{CHATML_CALLS} <think> enable_thinking truncate_history_thinking"
    assert names(decide(template, "", ["nano_v3", "qwen3"], ["qwen25"])) == ("nano_v3", "qwen25")


def test_parser_that_the_installed_version_lacks_is_left_off_and_said():
    chosen = decide("<|channel>", "", ["qwen3"], ["qwen"])
    assert names(chosen) == (None, None)
    assert "this SGLang has no parser gemma4" in chosen.tool_call_evidence


@pytest.mark.parametrize(
    ("template", "architecture", "expected"),
    [
        ("", "DeepseekV32ForCausalLM", ("deepseek-v3", "deepseekv32")),
        ("", "DeepseekV3ForCausalLM", (None, None)),
        ("{# like Kimi's <|tool_calls_section_begin|> and <think> #}" + CHATML_CALLS, "", (None, "qwen")),
        ("{% if add_generation_prompt %}<|im_start|><think>\\n\\n</think>{% endif %}", "", (None, None)),
        ("<|start_header_id|>user", "LlamaForCausalLM", (None, None)),
    ],
)
def test_edge_cases(template, architecture, expected):
    assert names(decide(template, architecture)) == expected


def test_oversized_template_is_refused():
    with pytest.raises(Refused, match="longer than 500,000"):
        decide("x" * 500_001, "")


def test_named_templates_and_an_override(tmp_path):
    named = [{"name": "default", "template": "plain"}, {"name": "tool_use", "template": CHATML_CALLS}]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    (tmp_path / "own.jinja").write_text("[TOOL_CALLS]")
    assert choose_parsers(tmp_path).tool_call_parser == "qwen"
    assert choose_parsers(tmp_path, template=tmp_path / "own.jinja").tool_call_parser == "mistral"


def test_largest_template_is_read_in_linear_time():
    template = f"add_generation_prompt{'<think>' * 35_000}add_generation_prompt".ljust(500_000, "x")
    began = time.process_time()
    assert names(decide(template, "")) == (None, None)
    assert time.process_time() - began < 1


def test_template_saved_on_windows(tmp_path):
    template = "[gMASK]<think><arg_key>k</arg_key>\n<arg_value>"
    (tmp_path / "chat_template.jinja").write_text(template, encoding="utf-8-sig", newline="\r\n")
    assert names(choose_parsers(tmp_path)) == ("glm45", "glm")


def test_templates_by_name_and_malformed_ones(tmp_path):
    config = tmp_path / "tokenizer_config.json"
    config.write_text(json.dumps({"chat_template": {"default": "plain", "tool_use": CHATML_CALLS}}))
    assert choose_parsers(tmp_path).tool_call_parser == "qwen"
    config.write_text(json.dumps({"chat_template": ["plain"]}))
    with pytest.raises(Refused, match=r"chat_template of .*tokenizer_config\.json is not in the usual form"):
        choose_parsers(tmp_path)
