# SPDX-License-Identifier: GPL-3.0-or-later
"""The example inventory against SGLang's own parser. Its hosts are only read about, never contacted."""

from __future__ import annotations

import json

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
    return {service["name"]: service for host in hosts for service in host.get("sglang_services", [])}


def command_line(service):
    parsers = {name: service[name] for name in ("reasoning_parser", "tool_call_parser") if name in service}
    words = []
    for name, value in {"model-path": service["model"], **parsers, **service["args"]}.items():
        values = [] if value is True else value if isinstance(value, list) else [value]
        words += [f"--{name.replace('_', '-')}", *(json.dumps(v) if isinstance(v, dict) else str(v) for v in values)]
    return words


def test_deployments_that_need_no_fork_pass_the_parser_of_1_0_1(server, machine):
    services = example_services()
    assert services["k26-ddtree"]["python"]
    lines = json.dumps([command_line(services[name]) for name in ("qwen", "kimi")])
    python = machine.argv(server.service)[0]
    assert machine.infra.check_output("PYTHONPATH=/lab/shim %s -c %s %s", python, PARSE, lines).split() == ["4", "8"]
