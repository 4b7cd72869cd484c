# SPDX-License-Identifier: GPL-3.0-or-later
import pytest
import yaml
from ansible.errors import AnsibleFilterError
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
