# SPDX-License-Identifier: GPL-3.0-or-later
from pathlib import Path

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._runtime.recipe import Recipe
from ansible_collections.gpufleet.inference.plugins.module_utils._service import defaults, options, service, settings
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang.command import PARSERS

GRAMMAR = {
    name: {} for name in ("model-path", "host", "port", "api-key", "admin-api-key", "config", "served-model-name")
}
GRAMMAR |= {"tp-size": {"type": "int"}, "enable-metrics": {"takes": "nothing"}}


def read(**given):
    checked = options.validated({"services": [{"name": "q", "model": "/models/q", **given}]})
    return service.parse_all(checked["services"], {})[0]


def meaning(**given):
    return settings.interpret(read(**given), "/bin/python", GRAMMAR, dict.fromkeys(PARSERS, "none"))


def test_a_name_and_a_model_make_a_loopback_service_with_metrics():
    assert meaning().flags == {
        "model-path": ["/models/q"],
        "host": ["127.0.0.1"],
        "port": ["30000"],
        "enable-metrics": [],
    }


@pytest.mark.parametrize("given", [{"args": {"enable_metrics": False}}, {"adopts": "llm"}])
def test_metrics_are_off_where_asked_and_stay_off_in_an_adopted_unit(given):
    assert "enable-metrics" not in meaning(**given).flags


@pytest.mark.parametrize(
    ("written", "clean"),
    [
        ({"port": "30001"}, {"port": 30001}),
        ({"model": "/models/q/"}, {}),
        ({"host": "localhost"}, {}),
        ({"host": "[0:0::1]"}, {"host": "::1"}),
        ({"args": {"--tp_size": "4"}}, {"args": {"tp": 4}}),
        ({"env": {"B": 1, "A": "x"}}, {"env": {"A": "x", "B": "1"}}),
        ({"gpus": "0, 1"}, {"gpus": [0, 1]}),
        ({"api_key": "sk-123\r\n"}, {"api_key": "sk-123"}),
        ({"reasoning_parser": False}, {"reasoning_parser": "None"}),
        ({"unit": {"Service": {"PrivateTmp": True}}}, {"unit": {"Service": {"PrivateTmp": ["yes"]}}}),
        ({"drain_timeout": 5, "standby": "no", "expect": {"skip": "speed"}}, {}),
    ],
)
def test_other_spellings_mean_the_same(written, clean):
    assert meaning(**written) == meaning(**clean)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"name": "a b"}, "needs a name"),
        ({"name": "q.a"}, "needs a name"),
        ({"name": False}, "did not read a service's name as text"),
        ({"model": "owner/q", "model_revision": 1.10}, "did not read model_revision as text"),
        ({"args": {"served-model-name": 3.10}}, "read it as the number 3.1"),
        ({"env": {"CUDA_VERSION": 12.10}}, "read CUDA_VERSION as a float"),
        ({"modle": "x"}, "modle"),
        ({"unit": {"Service": {"UMask": 0o027}}}, "UMask is octal"),
        ({"model": "models/q/1"}, "absolute path"),
        ({"version": 1.0}, "in quotes"),
        ({"version": "latest"}, "one release"),
        ({"version": "1.0.1", "python": "/bin/python"}, "own interpreter"),
        ({"host": "0.0.0.0"}, "anyone could use it"),
        ({"host": "::"}, "anyone could use it"),
        ({"api_key": ""}, "api_key is empty"),
        ({"api_key": 12345}, "in quotes"),
        ({"api_key": "-abc"}, "dash"),
        ({"port": 70000}, "between"),
        ({"env": {"A": True}}, "in quotes"),
        ({"env": {"A B": "c"}}, "not a variable"),
        ({"env": {"A": "\0"}}, "U\\+0000"),
        ({"args": {"label": "x" * 200_000}}, "longer than"),
        ({"args": {"tp 4": None}}, "not a flag"),
        ({"args": {"quiet": None}}, "for a switch"),
        ({"args": {"port": 1}}, "option port"),
        ({"args": {"api": "k"}}, "option api_key"),
        ({"args": {"config": "a.yaml"}}, "cannot be used"),
        ({"gpus": [0, 0]}, "different"),
        ({"gpus": [0], "env": {"CUDA_VISIBLE_DEVICES": 0}}, "not both"),
        ({"launcher": ["+/bin/sh"]}, "begin with a program"),
        ({"unit": {"Nice": 5}}, "sections"),
        ({"unit": {"Service": {"KillSignal": "TERM"}}}, "handover"),
        ({"unit": {"Service": {"Nice": "1\nUser=root"}}}, "one line"),
    ],
)
def test_bad_input_is_refused_with_its_cause(given, cause):
    with pytest.raises(Refused, match=cause):
        meaning(**given)


def test_keys_reach_neither_flags_nor_settings_nor_the_stored_entry():
    given = {"api_key": "first-secret", "args": {"admin_api_key": "second-secret"}}
    found = meaning(**given)
    assert found.keys == {"api-key": ["first-secret"], "admin-api-key": ["second-secret"]}
    assert "-secret" not in f"{found.flags}{found.settings}{read(**given).entry}"


def test_a_changed_secret_shows_that_it_changed_and_nothing_more():
    before, after = meaning(env={"HF_TOKEN": "one"}).settings, meaning(env={"HF_TOKEN": "two"}).settings
    assert settings.shown(after, before)["env.HF_TOKEN"] == "******** (new)"


def test_a_runtime_is_named_by_its_packages_and_not_by_their_source():
    name = Recipe("1.0.1", ["a", "b"]).name
    assert Recipe("1.0.1", ["b", "a"], wheelhouse="/srv/wheels").name == name
    assert name not in (Recipe("1.0.1", ["a"]).name, Recipe("1.0.2", ["a", "b"]).name)


def test_a_git_url_with_a_password_is_refused():
    with pytest.raises(Refused, match="process list"):
        Recipe("1.0.1", git="https://me:word@git.example/x", git_revision="v1")


def test_a_wrongly_nested_entry_is_refused_without_quoting_its_key():
    with pytest.raises(Refused, match="services") as refusal:
        options.validated({"services": [[{"name": "q", "api_key": "first-secret"}]]})
    assert "first-secret" not in str(refusal.value)


def test_a_server_behind_a_proxy_reaches_itself_directly():
    def no_proxy(**env):
        return defaults.environment(read(host="127.0.0.2", env=env), "/bin/python", Path("/cache")).get("no_proxy")

    assert no_proxy(HTTPS_PROXY="http://proxy.example") == "localhost,127.0.0.1,::1,127.0.0.2"
    assert no_proxy(HTTPS_PROXY="http://proxy.example", NO_PROXY="*") is None
    assert no_proxy() is None


def test_a_git_tag_that_yaml_read_as_a_number_is_refused():
    with pytest.raises(Refused, match="did not read git_revision as text"):
        Recipe.of("1.0.1", read(runtime={"git": "https://git.example/fork", "git_revision": 1.10}).runtime)


@pytest.mark.parametrize("flag", ["admin-api", "admin", "--admin_api_k", "ssl-keyfile-pass"])
def test_an_abbreviated_secret_flag_is_secret_before_any_grammar_is_known(flag):
    wanted = read(args={flag: "hush-hush"})
    found = settings.interpret(wanted, "/bin/python", {}, {})
    assert "hush-hush" not in f"{found.flags}{found.settings}{wanted.entry}"
    assert "hush-hush" in wanted.secrets


def test_a_flag_that_only_begins_like_a_secret_one_is_not_secret():
    assert settings.interpret(read(args={"ssl-keyfile": "/tls.pem"}), "/bin/python", {}, {}).keys == {}


def test_an_abbreviated_draft_model_is_downloaded():
    wanted = read(args={"speculative_draft_model_p": "org/draft", "speculative-draft-model-rev": "v2"})
    assert wanted.hub_models == [("org/draft", "v2")]


def test_a_replaced_key_touches_the_check_of_keys():
    before, after = meaning(api_key="one"), meaning(api_key="two")
    assert settings.touched(before.settings, after.settings, after.replaces(before.keys)) == {"api-key"}


def test_an_adopted_unit_and_its_entry_agree_without_a_grammar_however_a_known_flag_is_spelt():
    short, full = (read(args={flag: "q"}) for flag in ("served-model", "served-model-name"))
    assert settings.interpret(short, "/py", {}, {}) == settings.interpret(full, "/py", {}, {})
