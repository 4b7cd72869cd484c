# SPDX-License-Identifier: GPL-3.0-or-later
"""The playbook compare, on the stand-in engine."""

from __future__ import annotations

import json

VARIANTS = {
    "baseline": {},
    "labelled": {"args": {"label": "tried"}},
    "mistyped": {"args": {"lable": "tried"}},
    "broken": {"env": {"LAB_FAULT": "die_loading"}},
}


def test_every_variant_gets_its_verdict_and_the_original_returns(serving, api, tmp_path):
    options = {
        "sglang_compare_variants": VARIANTS,
        "sglang_compare_concurrency": "1, 2",
        "sglang_compare_benchmark": {"rounds": 1, "output_tokens": 16, "prompts": ["Hello, {{ world }}"]},
        "sglang_compare_output": str(tmp_path / "reports"),
    }
    pid = serving.pid(api)
    assert serving.play("compare", api, check=True, **options).ok
    assert (serving.pid(api), list(tmp_path.iterdir())) == (pid, [])

    run = serving.play("compare", api, **options)
    assert run.ok, run
    (report,) = (tmp_path / "reports").glob("*.json")
    found = json.loads(report.read_text())
    assert [each.get("stage") for each in found["variants"]] == [None, None, "validate", "deploy"]
    assert [each["concurrency"] for each in found["winners"]] == [1, 2]
    assert f"report: {report.with_suffix('.html')}" in run.output
    assert "--label" not in serving.argv(api)
    assert not serving.deploy(api).changed
    assert "no earlier good revision" in serving.play("rollback", api).error
