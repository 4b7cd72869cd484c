# SPDX-License-Identifier: GPL-3.0-or-later
"""Real embedding and reranking checkpoints are asked by their own routes."""

from __future__ import annotations

from pathlib import Path

import pytest

from lab.deployment import changed
from lab.fleet import column
from lab.playbooks import host_variable


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("sentence-transformers/all-MiniLM-L6-v2", "an embedding of 384 dimensions"),
        ("cross-encoder/ms-marco-MiniLM-L6-v2", "ranked the document that answers the query first"),
    ],
)
def test_an_encoder_is_verified(machine, model, words):
    (smol,) = host_variable("sglang_services", "smol", Path(__file__).parents[1] / "hosts.yml")
    flags = {"is-embedding": True, "context-length": 512, "mem-fraction-static": 0.5}
    service = changed(smol, model=model, args=flags)
    assert words in machine.deploy(service).output
    run = machine.deploy(changed(service, args={"dtype": "bfloat16"}))
    assert {"generation", "fingerprint"} <= machine.passed_checks(run)
    assert column(machine.play("verify", service), "result") == ["verified"]
