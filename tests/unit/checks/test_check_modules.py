# SPDX-License-Identifier: GPL-3.0-or-later
"""The modules, with options as people write them."""

import json

import pytest
from ansible.module_utils import basic
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.standalone import client_of
from ansible_collections.gpufleet.inference.plugins.modules import sglang_benchmark, sglang_health, sglang_parser_check
from scripted_server import Answer, ScriptedServer


@pytest.fixture
def run(capsys, monkeypatch):
    monkeypatch.setattr(basic.AnsibleModule, "log", lambda *arguments, **options: None)

    def call(module, server, ending="", **options):
        with server.listening() as url, pytest.raises(SystemExit):
            arguments = {"ANSIBLE_MODULE_ARGS": {"url": url + ending, **options}}
            monkeypatch.setattr(basic, "_ANSIBLE_ARGS", json.dumps(arguments).encode())
            monkeypatch.setattr(basic, "_ANSIBLE_PROFILE", "legacy", raising=False)
            module.main()
        # Newer releases of ansible-core tell the controller what to mask.
        return {name: value for name, value in json.loads(capsys.readouterr().out).items() if name[0] != "_"}

    return call


def statuses(result):
    return {check["name"]: check["status"] for check in result["checks"]}


@pytest.mark.parametrize("ending", ["/", "/v1", "/v1/ \r\n"])
def test_health_takes_text_for_everything(run, ending):
    options = {"skip": "long_prompt,parallel,speed", "min_kv_tokens": "1000", "timeout": "30", "validate_certs": "no"}
    result = run(sglang_health, ScriptedServer(key="sesame"), ending, api_key="sesame\r\n", **options)
    assert statuses(result) == dict.fromkeys(("generation", "api_key", "kv_pool", "sampling", "same_process"), "passed")
    assert "sesame" not in str(result)


def test_ipv6_address():
    params = {"url": "http://[2001:db8::1]:30000/v1/", "api_key": None, "timeout": 1, "validate_certs": True}
    assert client_of(params).url == "http://[2001:db8::1]:30000"


@pytest.mark.parametrize("none", ["None", False, "none\n"])
def test_spellings_of_no_parser(run, none):
    result = run(sglang_parser_check, ScriptedServer(), reasoning_parser="Auto", tool_call_parser=none)
    assert statuses(result) == dict.fromkeys(("reasoning", "reasoning_streamed", "same_process"), "passed")


@pytest.mark.parametrize(
    ("module", "options", "message"),
    [
        (sglang_parser_check, {"reasoning_parser": ""}, "reasoning_parser is empty"),
        (sglang_health, {"prompts": [{"prompt": "a", "contain": "b"}]}, "prompts.contain"),
        (sglang_health, {"prompts": [{"prompt": "a"}]}, "needs a contains or matches"),
        (sglang_health, {"skip": "long-prompt"}, "long-prompt"),
        (sglang_benchmark, {"concurrency": "1 8"}, "concurrency"),
    ],
)
def test_mistakes_are_named_before_any_request(run, module, options, message):
    server = ScriptedServer()
    assert message in run(module, server, **options)["msg"]
    assert server.requests == []


def test_template_syntax_in_an_answer_stays_text(run):
    result = run(sglang_health, ScriptedServer(lambda request: Answer("{{ Paris }} {% x")), skip="long_prompt")
    assert result["checks"][0]["answer"] == "{{ Paris }} {% x"


def test_benchmark_takes_text_for_numbers(run):
    options = {"concurrency": "1, 2", "rounds": "1", "input_tokens": "16", "output_tokens": "8"}
    levels = run(sglang_benchmark, ScriptedServer(), **options)["levels"]
    assert [(level["concurrency"], level["output_tokens"]) for level in levels] == [(1, 8), (2, 8)]


def test_another_parser_than_the_named_one_gives_a_warning(run, monkeypatch):
    warnings = []
    monkeypatch.setattr(basic.AnsibleModule, "warn", lambda module, text: warnings.append(text))
    run(sglang_parser_check, ScriptedServer(), reasoning_parser="qwen3", tool_call_parser="qwne")
    assert warnings == ["tool_call_parser is qwne, but the server has qwen"]
