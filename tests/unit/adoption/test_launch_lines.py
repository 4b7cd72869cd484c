# SPDX-License-Identifier: GPL-3.0-or-later
import shlex

import pytest
import yaml
from ansible_collections.gpufleet.inference.plugins.module_utils._adoption import hazards
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang import launch_line
from ansible_collections.gpufleet.inference.plugins.module_utils._systemd.configuration import expand
from ansible_collections.gpufleet.inference.plugins.plugin_utils import _host_vars


@pytest.mark.parametrize(
    ("line", "args"),
    [
        ("python3 -u -m sglang.launch_server --model m --tp 1 --tp=2", {"model-path": "m", "tp-size": 2}),
        ("/v/bin/python /v/bin/sglang serve m --model-type llm --quiet", {"model-path": "m", "quiet": True}),
        ("numactl -m 0 python -m sglang.launch_server --sizes 1 2 --chunk -1", {"sizes": [1, 2], "chunk": -1}),
        (
            "python -m sglang.launch_server --w 0.80 --x 007 --y '- d' --z=",
            {"w": "0.80", "x": "007", "y": "- d", "z": ""},
        ),
    ],
)
def test_flags_are_read_without_changing_a_value(line, args):
    assert launch_line.parse(shlex.split(line)).args() == args


@pytest.mark.parametrize(
    "line",
    [
        "docker run i python -m sglang.launch_server",
        "bash -c 'python -m sglang.launch_server'",
        "python -m sglang.bench_serving",
    ],
)
def test_other_programs_are_not_taken_for_a_server(line):
    assert launch_line.parse(shlex.split(line)) is None


@pytest.mark.parametrize(
    ("word", "words"),
    [("$A", ["x", "y z"]), ("${A}", ["x 'y z'"]), ("a$A", ["a$A"]), ("$$A", ["$A"]), ("$B", []), ("${B}", [""])],
)
def test_variables_expand_as_in_systemd(word, words):
    assert expand(word, {"A": "x 'y z'"}) == words


def test_a_value_whose_splitting_is_in_doubt_is_declined():
    with pytest.raises(Refused, match="start the unit"):
        expand("$A", {"A": "a\\ b"})


@pytest.mark.parametrize(
    ("line", "kills"),
    [
        ("pkill -f sglang", True),
        ("sh -c 'kill $(pgrep x)'", True),
        ("fuser -k 30000/tcp", True),
        ("sh -c 'kill -9 $(nvidia-smi --query-compute-apps=pid --format=csv,noheader)'", True),
        ("sh -c 'kill -9 $(ps aux | grep sglang | cut -c10-16)'", True),
        ("sh -c 'for p in $(pgrep -f sglang); do kill -9 $p; done'", True),
        ("sh -c 'n=$#; pkill sglang'", True),
        ("sh -c 'true # pkill sglang'", False),
        ("sh -c 'n=$(nvidia-smi -L | wc -l); kill $MAINPID'", False),
        ("kill -INT $MAINPID", False),
    ],
)
def test_killing_by_name_is_recognised(line, kills):
    assert hazards.kills_by_name(shlex.split(line)) == kills


def test_secrets_go_to_the_vault_and_braces_stay_text():
    env = {"HF_TOKEN": "one", "https_proxy": "http://me:two@proxy.example", "NOTE": "{{ x }}", "FLAG": "on"}
    files = _host_vars.render([{"name": "a-b", "api_key": "three", "env": env}])
    assert sorted(yaml.safe_load(files["vault.yml"]).values()) == [env["https_proxy"], "one", "three"]
    assert 'api_key: "{{ vault_sglang_a_b_api_key }}"' in files["sglang.yml"]
    assert "NOTE: !unsafe '{{ x }}'" in files["sglang.yml"]
    assert "FLAG: 'on'" in files["sglang.yml"]


def test_a_key_that_turns_up_again_goes_to_the_vault_too():
    hooks = {"ExecStartPost": "warm-up --with sesame-1", "ExecReload": "curl -H 'Authorization: Bearer sesame-2'"}
    entry = {"name": "a", "api_key": "sesame-1", "env": {"HF_TOKEN_RO": "sesame-3"}, "unit": {"Service": hooks}}
    files = _host_vars.render([entry])
    assert "sesame" not in files["sglang.yml"]
    assert set(hooks.values()) < set(yaml.safe_load(files["vault.yml"]).values())
