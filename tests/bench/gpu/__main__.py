# SPDX-License-Identifier: GPL-3.0-or-later
"""Measure the outage of a change beside a plain restart, on this machine's first GPU, with SGLang's default graphs."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

from lab.layout import BUILD, CHECKOUT
from lab.processes import LabError, run

from ..summary import table
from . import model, sandbox
from .layout import BUNDLE, DRAFT_LAYERS, INSIDE, WORK

_SITE = INSIDE / "bundle/site"


def _bundled_engine(*, flashinfer: bool) -> dict[str, Any]:
    """This interpreter's PyTorch under the bundle's SGLang, with torch's own operators for SGLang's fused ones."""
    shutil.rmtree(WORK / "bundle", ignore_errors=True)
    (WORK / "bundle").mkdir()
    run("tar", "-xf", BUNDLE, "-C", WORK / "bundle")
    if not sys.version.startswith(f"{(WORK / 'bundle/python-version').read_text()}."):
        raise LabError(f"the bundle is for another Python than {sys.executable}: set PYTHON, or build it again")
    shutil.copy(Path(__file__).parent / "shim/sitecustomize.py", WORK / "bundle/site")
    flashinfer = flashinfer and (WORK / "bundle/site/flashinfer").exists()
    if not flashinfer:
        shutil.rmtree(WORK / "bundle/site/flashinfer", ignore_errors=True)
    backends = ("flashinfer", "flashinfer") if flashinfer else ("triton", "pytorch")
    return {
        "python": sys.executable,
        "args": {"attention-backend": backends[0], "sampling-backend": backends[1]},
        "env": {
            "PYTHONPATH": str(_SITE),
            "SGLANG_FORCE_FUSED_OP_BACKEND": "torch",
            "SGLANG_SKIP_SGL_KERNEL_VERSION_CHECK": "1",
            "NCCL_SOCKET_IFNAME": "lo",
            "GLOO_SOCKET_IFNAME": "lo",
            "SGLANG_HOST_IP": "127.0.0.1",
        },
    }


def _model(layers: int) -> Path:
    folder = WORK / f"model-{layers}"
    if not folder.exists():
        print("Writing the model", flush=True)
        model.write(folder.with_suffix(".partial"), layers)
        folder.with_suffix(".partial").rename(folder)
        # Or the disk would still be writing during the first start.
        os.sync()
    return folder


def _service(arguments: argparse.Namespace) -> dict[str, Any]:
    folder = _model(arguments.layers)
    if arguments.predictions:
        _model(DRAFT_LAYERS)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    engine = _bundled_engine(flashinfer=not arguments.no_flashinfer) if BUNDLE.exists() else {"args": {}}
    extra = json.loads(arguments.service)
    merged = {name: engine.get(name, {}) | extra.get(name, {}) for name in ("args", "env")}
    return {"name": "bench", "model": str(INSIDE / folder.name), "port": port, **engine, **extra, **merged}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench-gpu BENCH=...", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--layers", type=int, default=model.LAYERS, help="0.66 GB each; fewer for a smaller card")
    parser.add_argument("--no-flashinfer", action="store_true", help="use Triton's attention with the bundle")
    parser.add_argument("--predictions", action="store_true", help="also test the KV estimate, and speculation")
    parser.add_argument("--service", default="{}", metavar="JSON", help="further options of the service")
    arguments = parser.parse_args()
    if min(arguments.rounds, arguments.layers) < 1:
        parser.error("there is at least one round and one layer")
    os.umask(0o022)
    WORK.mkdir(parents=True, exist_ok=True)
    results = WORK / "results.json"
    results.unlink(missing_ok=True)
    try:
        print(run("nvidia-smi", "--list-gpus"), end="")
        service = _service(arguments)
        paths = [CHECKOUT / "tests", *([_SITE] if BUNDLE.exists() else [])]
        env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, paths)), "LC_ALL": "C.UTF-8"}
        python = sys.executable if BUNDLE.exists() else BUILD / "venv/bin/python"
        with sandbox.running() as inside:
            argv = [*inside, python, "-m", "bench.gpu.measure", json.dumps(service), str(arguments.rounds)]
            argv += ["--predictions"] * arguments.predictions
            failed = subprocess.run(argv, env=env, check=False).returncode
    except (LabError, FileNotFoundError) as error:
        sys.exit(f"bench-gpu: {error}")
    if failed:
        sys.exit(f"The server's log is in {WORK / 'journal.log'}")
    print(f"\n{table(json.loads(results.read_text())['figures'])}\n\nWritten to {results}")


if __name__ == "__main__":
    main()
