# SPDX-License-Identifier: GPL-3.0-or-later
"""A few of SGLang's flags, one of each shape."""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path


class ServerArgs(argparse.Namespace):
    @staticmethod
    def add_cli_args(parser):
        parser.add_argument("--model-path", "--model", required=True)
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=30000)
        parser.add_argument("--served-model-name")
        parser.add_argument("--ssl-keyfile")
        parser.add_argument("--config")
        parser.add_argument("--api-key")
        parser.add_argument("--gated-launch-port", type=int)
        parser.add_argument("--reasoning-parser", choices=["qwen3"])
        parser.add_argument("--tool-call-parser", choices=["qwen"])
        parser.add_argument("--tp-size", "--tensor-parallel-size", type=int, default=1)
        parser.add_argument("--max-running-requests", type=int)
        parser.add_argument("--log-requests", action="store_true")
        parser.add_argument("--disable-custom-all-reduce", action="store_true")
        parser.add_argument("--cuda-graph-bs-decode", type=int, nargs="+")
        parser.add_argument("--json-model-override-args")
        # Not SGLang's: free text for the tests of quoting.
        parser.add_argument("--label")
        parser.add_argument("--tags", nargs="+")

    def resolve_once(self):
        if not os.path.isdir(self.model_path):
            raise OSError(f"Repo id must be in the form 'namespace/repo_name': {self.model_path!r}")

    def check_server_args(self):
        if self.tp_size < 1:
            raise ValueError("tp_size must be at least 1")


def prepare_server_args(argv):
    parser = argparse.ArgumentParser(prog="sglang serve")
    ServerArgs.add_cli_args(parser)
    if "--config" in argv:
        # SGLang reads any YAML; the stand-in only JSON.
        config = json.loads(Path(argv[argv.index("--config") + 1]).read_bytes())
        argv = [*(word for name, value in config.items() for word in (f"--{name}", value)), *argv]
    return parser.parse_args(argv, ServerArgs())
