# SPDX-License-Identifier: GPL-3.0-or-later
"""These faults of a stand-in server show only in requests that are not plain and greedy."""

import json
import time

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._http import Client
from scripted_server import Answer, ScriptedServer, failed

BANGS = Answer("!" * 40, finish="length")
PROGRAM = json.dumps({"path": "a.py", "text": "def greet(name):\n    pass\ngreet(person)\n"})


def test_a_sampler_that_crashes_fails():
    outcomes = ScriptedServer(lambda request: "top_k" in request.body and Answer("no kernel", status=500)).verify()
    assert failed(outcomes) == {"sampling"}


@pytest.mark.parametrize(
    ("answer", "status"), [(Answer('{"city": "Paris"}'), "passed"), (Answer("no grammar", status=500), "failed")]
)
def test_json_schema(answer, status):
    outcomes = ScriptedServer(lambda request: "response_format" in request.body and answer).verify()
    assert outcomes["json_schema"].status == status


@pytest.mark.parametrize(
    ("answer", "status"), [(Answer("Red."), "passed"), (Answer("A cat."), "inconclusive"), (BANGS, "failed")]
)
def test_an_image_is_sent_to_a_model_that_takes_one(answer, status):
    server = ScriptedServer(lambda request: "data:image/png" in request.text and answer)
    assert "image" not in server.verify()
    server.info = {"has_image_understanding": True}
    assert server.verify()["image"].status == status


def test_each_adapter_is_asked():
    models = [{"id": "base", "max_model_len": 32768}, *({"id": name, "parent": "base"} for name in ("sql", "poet"))]
    server = ScriptedServer(lambda request: request.body.get("lora_path") == "poet" and BANGS)
    server.routes["/v1/models"] = lambda _body: {"data": models}
    outcomes = server.verify()
    assert failed(outcomes) == {"lora"} and "adapter poet" in outcomes["lora"].message


@pytest.mark.parametrize(("streamed", "status"), [(PROGRAM, "passed"), (PROGRAM[:30], "failed")])
def test_long_arguments_have_to_survive_a_stream(streamed, status):
    def script(request):
        return "write_file" in request.text and Answer(
            calls=[("write_file", streamed if request.streamed else PROGRAM)]
        )

    assert ScriptedServer(script).verify()["long_arguments"].status == status


@pytest.mark.parametrize("is_compiling", [True, False])
def test_a_silent_server_is_awaited_only_while_it_compiles(is_compiling):
    def script(_request):
        time.sleep(max(0, compiled_at - time.monotonic()))

    server = ScriptedServer(script, context=2048)
    with server.listening() as url:
        compiled_at = time.monotonic() + 8
        outcomes, _behaviour = server.judged(is_compiling=lambda: is_compiling, client=Client(url, timeout=1))
    assert failed(outcomes) == (set() if is_compiling else {"responsive"})
