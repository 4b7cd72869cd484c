# SPDX-License-Identifier: GPL-3.0-or-later
import json
import re

import pytest
import yaml
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Failure, Refused
from ansible_collections.gpufleet.inference.plugins.plugin_utils._compare import comparison, page, results, variants
from ansible_collections.gpufleet.inference.plugins.plugin_utils._services import listed

KIMI = {"name": "kimi", "model": "/m", "api_key": "sesame-1234", "args": {"tp_size": 8, "--enable-x": True}}
ABOUT = {"host": "llm1", "time": "2027-01-01T00:00:00Z"}


def compare_plan(services, name, changes):
    return {"variants": variants.expand(variants.original(listed(services), name), changes)}


def compare_report(outcomes, service, changes, about):
    document = results.document(service, changes, outcomes, about)
    return {"json": document, "html": page.page(document), "summary": results.summary(document)}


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
    with pytest.raises(Refused, match=message):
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
    with pytest.raises(Refused, match=r"must be a (list|dictionary)"):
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
    assert comparison.levels(written) == levels


class ScriptedHost:
    """A stand-in for the modules. A variant's label says at which call it fails."""

    def __init__(self, drift="none"):
        self.calls, self.label, self.drift = [], None, drift

    def __call__(self, module, arguments, check_mode):
        if module == "sglang_benchmark":
            failed = self.label == "load"
            return {"failed": failed, "msg": "too busy", **measured(100 if self.label else 50)}
        operation, label = arguments["operation"], arguments["services"][0]["args"].get("label")
        self.calls.append((operation, label, check_mode))
        if label == operation:
            return {"failed": True, "msg": f"no {operation}"}
        done = operation in ("try", "apply") and label != self.label and not check_mode
        if done:
            self.label = label
        return {"services": [{"name": "kimi", "action": "restart" if done else self.drift, "done": done}]}


def run(host, folder, labels, check_mode=False):
    changes = {"base": {}} | {label: {"args": {"label": label}} for label in labels}
    options = {"service": "", "variants": changes, "concurrency": 1, "benchmark": {}, "output": str(folder)}
    return comparison.Comparison("llm1", [KIMI], options, host, print).run(check_mode=check_mode)


def test_each_failure_is_reported_at_its_stage_and_the_original_returns(tmp_path):
    host = ScriptedHost()
    result = run(host, tmp_path, ["prepare", "try", "load", "good"])
    (report,) = tmp_path.glob("*.json")
    stages = [each.get("stage") for each in json.loads(report.read_text())["variants"]]
    assert stages == [None, "validate", "deploy", "carry the load", None]
    assert result["ansible_stats"]["data"]["sglang_compare"]["llm1"]["winners"][0]["variant"] == "good"
    assert not result["failed"]
    assert ("try", "prepare", False) not in host.calls
    assert ("verify", None, False) in host.calls
    assert host.label is None


def test_check_mode_only_validates(tmp_path):
    host = ScriptedHost()
    run(host, tmp_path / "new", ["good"], check_mode=True)
    assert host.calls == [("apply", None, True), ("prepare", None, True), ("prepare", "good", True)]
    assert not (tmp_path / "new").exists()


def test_a_service_that_differs_from_the_inventory_is_not_compared(tmp_path):
    with pytest.raises(Refused, match="Roll it out before"):
        run(ScriptedHost(drift="restart"), tmp_path, ["good"])


def test_the_report_is_written_even_if_the_original_does_not_return(tmp_path):
    host = ScriptedHost()

    def no_way_back(module, arguments, check_mode):
        if arguments.get("operation") == "apply" and not check_mode:
            return {"failed": True, "msg": "no way back"}
        return host(module, arguments, check_mode)

    with pytest.raises(Failure, match="no way back"):
        run(no_way_back, tmp_path, ["good"])
    assert len(list(tmp_path.iterdir())) == 2
