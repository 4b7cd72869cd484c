# SPDX-License-Identifier: GPL-3.0-or-later
"""Starts in SGLang's order: arguments, gate, weights, port. SIGINT closes the port and lets requests finish."""

from __future__ import annotations

import sys
import threading
import time
from contextlib import suppress

from . import __version__, lab_faults
from .endpoints import CONTEXT, Api, Gate, Server
from .srt.server_args import prepare_server_args


def log(message):
    print(f"[{time.strftime('%Y-%m-%d %H:%M:%S')}] {message}", file=sys.stderr, flush=True)


def wait_at_gate(host, port):
    gate = Server((host, port), Gate)
    threading.Thread(target=gate.serve_forever, daemon=True).start()
    log("Gated launch waiting for activation. rank=0")
    Gate.activated.wait()
    log("Gated launch activated.")


def main():
    args = prepare_server_args(sys.argv[1:])
    args.resolve_once()
    args.check_server_args()
    # Releases before 1.0 give their keys away.
    Api.settings = vars(args) | ({} if __version__.startswith("0.") else {"api_key": None})
    Api.key = args.api_key
    log(f"server_args={Api.settings!a}")
    log("Init parallel begin.")
    lab_faults.before_gate()
    if args.gated_launch_port:
        wait_at_gate(args.host, args.gated_launch_port)
    log("Load weight begin.")
    lab_faults.while_loading()
    log("Load weight end.")
    log(f"max_total_num_tokens={CONTEXT}, context_len={CONTEXT}")
    with Server((args.host, args.port), Api) as server, suppress(KeyboardInterrupt):
        log(f"Uvicorn running on http://{args.host}:{args.port}")
        log("The server is fired up and ready to roll!")
        server.serve_forever()


if __name__ == "__main__":
    main()
