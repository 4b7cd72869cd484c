# SPDX-License-Identifier: GPL-3.0-or-later
"""The example inventory against SGLang's own parser. Its hosts are only read about, never contacted."""

from __future__ import annotations

import json

from ansible_collections.gpufleet.inference.plugins.module_utils._service import service, settings
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang import flags
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang.command import PARSERS

from lab.layout import CHECKOUT
from lab.processes import run

PARSE = """
import argparse, json, sys
from sglang.srt.server_args import ServerArgs
parser = argparse.ArgumentParser()
ServerArgs.add_cli_args(parser)
print(*(parser.parse_args(argv).tp_size for argv in json.loads(sys.argv[1])))
"""


def example_services():
    inventory = json.loads(run("ansible-inventory", "--list", "--inventory", CHECKOUT / "inventories/example"))
    hosts = inventory["_meta"]["hostvars"].values()
    return {entry["name"]: entry for host in hosts for entry in host.get("sglang_services", [])}


def command_line(entry, grammar):
    wanted = service.parse(entry | {"api_key": "any"}, {})
    return flags.argv(settings.interpret(wanted, "python", grammar, dict.fromkeys(PARSERS, "none")).flags, grammar)


def test_deployments_that_need_no_fork_pass_the_parser_of_1_0_1(server, machine):
    services = example_services()
    assert services["k26-ddtree"]["python"]
    lines = json.dumps([command_line(services[name], server.grammar()) for name in ("qwen", "kimi")])
    python = machine.argv(server.service)[0]
    assert machine.infra.check_output("PYTHONPATH=/lab/shim %s -c %s %s", python, PARSE, lines).split() == ["4", "8"]
