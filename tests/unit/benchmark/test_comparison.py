# SPDX-License-Identifier: GPL-3.0-or-later
import re
from pathlib import Path

import pytest
import yaml
from ansible import template
from ansible.errors import AnsibleFilterError
from ansible.parsing.dataloader import DataLoader
from ansible_collections.gpufleet.inference.plugins.filter.compare_plan import compare_plan
from ansible_collections.gpufleet.inference.plugins.filter.compare_report import compare_report

KIMI = {"name": "kimi", "model": "/m", "api_key": "sesame-1234", "args": {"tp_size": 8, "--enable-x": True}}
ABOUT = {"host": "llm1", "time": "2027-01-01T00:00:00Z"}


def measured(*speeds):
    def level(concurrency, speed):
        spread = {"median": speed, "low": speed * 0.95, "high": speed * 1.05}
        figures = dict.fromkeys(("tokens_per_second", "ttft_ms", "ttft_p95_ms", "itl_ms", "itl_p95_ms"), spread)
        return {"concurrency": concurrency, "input_tokens": 9, "output_tokens": 9, "client_bound": False, **figures}

    return {"levels": [level(4**number, speed) for number, speed in enumerate(speeds)], "checks": []}


def test_variants_merge_by_key_and_the_unchanged_one_goes_first():
    service = KIMI | {"expect": {"min_speed_ratio": 0.9, "skip": ["speed"]}}
    changes = {"tp4": {"args": {"tp-size": 4, "enable_x": None}, "model": "/other"}, "baseline": None}
    plan = compare_plan([service, {"name": "old", "state": "absent"}], "", changes)
    assert list(plan["variants"]) == ["baseline", "tp4"]
    assert plan["variants"]["baseline"]["args"] == KIMI["args"]
    assert plan["variants"]["tp4"] == KIMI | {
        "state": "started",
        "model": "/other",
        "args": {"tp-size": 4},
        "expect": {"skip": ["speed"]},
    }


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("", {"a": {}}, r"started services \(kimi, qwen\)"),
        ("kimi", {}, "no variant"),
        ("kimi", {"a": {"port": 1}}, "may not change port"),
        ("kimi", {"a": {"args": "--tp 4"}}, "must be a dictionary"),
        ("kimi", {"a": {"version": "0.5.23"}}, "must state its own"),
        ("kimi", {"a": {"python": "/opt/fork/bin/python"}}, "must state its own"),
        ("kimi", '{"a": {}}', "sglang_compare_variants must be a dictionary"),
        ("kimi", {"a": {"agrs": None}}, "sets agrs, which is no option"),
        ("kimi", {"a": {"tp-size": 4}}, "flags go under args"),
        ("kimi", {"a": {"args": {"enable-y": None}}}, "removes enable-y from args, but the service does not set it"),
        ("kimi", {"a": {"env": {"NCCL_P2P_DISABEL": None}}}, "removes NCCL_P2P_DISABEL from env"),
    ],
)
def test_bad_plans(name, changes, message):
    with pytest.raises(AnsibleFilterError, match=message):
        compare_plan([KIMI, {"name": "qwen"}], name, changes)


def test_winner_at_each_level_and_yaml_to_paste():
    changes = {"baseline": {}, "eagle": {"args": {"speculative-algorithm": "EAGLE3"}}}
    report = compare_report(
        {"baseline": measured(50, 400, 2300), "eagle": measured(90, 410, 1000)}, KIMI, changes, ABOUT
    )
    assert report["summary"] == [
        "concurrency 1: eagle, 90 tokens/s (1.80 times baseline)",
        "concurrency 4: eagle, 410 tokens/s (1.02 times baseline, within the spread)",
        "concurrency 16: baseline, 2,300 tokens/s (2.30 times eagle)",
    ]
    assert yaml.safe_load(report["json"]["variants"][1]["yaml"]) == {
        "args": {"tp-size": 8, "enable-x": True, "speculative-algorithm": "EAGLE3"}
    }


def test_text_stays_text_and_secrets_stay_out():
    changes = {"<b>": {"env": {"HF_TOKEN": "barley-1234"}, "args": {"admin-api-key": "oats"}}, "bad": {"model": "/x"}}
    outcomes = {"<b>": measured(5), "bad": {"stage": "deploy", "error": "<script> sesame-1234 barley-1234"}}
    report = compare_report(outcomes, KIMI, changes, ABOUT)
    assert not [text for text in ("sesame", "barley", "oats") if text in str(report)]
    assert not [text for text in ("<b>", "<script", "http") if text in report["html"]]
    assert "&lt;script&gt;" in report["html"]


def test_report_with_nothing_measured():
    report = compare_report({"a": {"stage": "validate", "error": "no"}}, KIMI, {"a": {"model": "/x"}}, ABOUT)
    assert (report["json"]["winners"], report["summary"]) == ([], ["a failed to validate"])
    assert "No variant could be measured" in report["html"]


@pytest.mark.parametrize("services", [KIMI, ["kimi"], [KIMI | {"args": "tp-size=8"}]])
def test_services_of_another_shape_are_refused(services):
    with pytest.raises(AnsibleFilterError, match=r"must be a (list|dictionary)"):
        compare_plan(services, "", {"a": {}})


def test_secrets_that_are_numbers_or_end_in_a_newline_stay_out():
    service = KIMI | {
        "api_key": "sesame-1234\n",
        "env": {"DB_PASSWORD": 87654321},
        "args": {"admin_api_key": "oats-123"},
    }
    outcomes = {"a": {"stage": "deploy", "error": "sesame-1234 87654321 oats-123 {{ x }}"}}
    report = compare_report(outcomes, service, {"a": {}}, ABOUT)
    assert report["json"]["variants"][0]["error"] == "******** ******** ******** {{ x }}"


def test_twenty_variants_have_their_own_colours_and_stay_inside_the_plot():
    outcomes = {f"v{number}": measured(50 + number, 400) for number in range(20)}
    html = compare_report(outcomes, KIMI, dict.fromkeys(outcomes), ABOUT)["html"]
    assert len(set(re.findall(r'<g stroke="([^"]+)"', html))) == 20
    assert all(56 < float(across) < 350 for across in re.findall(r'cx="([^"]+)"', html))


@pytest.mark.parametrize(
    ("written", "levels"),
    [([1, 8], [1, 8]), ("1, 8", [1, 8]), ((1, 8), [1, 8]), (["1", "8", 8], [1, 8]), (8, [8]), ("8", [8])],
)
def test_concurrency_as_extra_vars_and_ini_files_give_it(written, levels):
    role = yaml.safe_load((Path(__file__).parents[3] / "roles/sglang_compare/vars/main.yml").read_text())
    templar = template.Templar(DataLoader(), {"sglang_compare_concurrency": written})
    trusted = getattr(template, "trust_as_template", str)  # new in ansible-core 2.19
    assert templar.template(trusted(role["__sglang_compare_levels"])) == levels
