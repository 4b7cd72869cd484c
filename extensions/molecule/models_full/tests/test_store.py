# SPDX-License-Identifier: GPL-3.0-or-later
"""A real download from Hugging Face."""

from __future__ import annotations

from pathlib import Path

from lab.deployment import finish
from lab.playbooks import Run

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMIT = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
FOLDER = "/models/SmolLM2-135M-Instruct"


def fill(*options, **variables):
    variables = {"model_store_path": "/models", "model_store_models": [{"id": MODEL, "revision": COMMIT}], **variables}
    return finish(Run(str(Path(__file__).parents[1] / "store.yml"), {"models": variables}, ["-vvv", *options]))


def test_store_downloads_once_and_repairs_what_a_rollout_refuses(server, module):
    infra = server.machine.infra
    assert fill("--check", model_store_token="lab-secret-of-the-hub").changed
    assert not infra.file("/models").exists

    run = fill()
    assert run.ok and run.changed, run
    assert not fill().changed
    assert infra.run(f"setpriv --reuid=nobody --regid=nogroup --clear-groups cat {FOLDER}/config.json").succeeded
    info = module("model_info", path=MODEL, revision=COMMIT, cache="/models")
    assert (info["complete"], info["attention_heads"], info["reasoning_parser"]) == (True, 9, None)

    infra.check_output(f"truncate --size=-1 {FOLDER}/model.safetensors")
    pid = server.pid
    assert "model.safetensors is truncated" in server.attempt(model=FOLDER).error
    assert server.pid == pid

    assert fill().changed
    assert module("model_info", path=FOLDER)["complete"]
