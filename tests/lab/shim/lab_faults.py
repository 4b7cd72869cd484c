# SPDX-License-Identifier: GPL-3.0-or-later
"""Faults that a test asks for in a service's environment. Real SGLang and the stand-in share them.

LAB_FAULT     die_before_gate (stand-in only), die_loading, hang_loading, load_slowly or die_on_long_prompt
LAB_HOLD      a path: loading waits for as long as it exists
LAB_THROTTLE  a path: every token is slow for as long as it exists
LAB_BROKEN    a path: loading fails if it exists
LAB_BROKEN_MODEL  a name: loading fails if the model's folder has such a file
LAB_SICK      a path: the stand-in's /health fails for as long as it exists
LAB_BABBLE    a path: the stand-in answers with exclamation marks for as long as it exists
LAB_REMARK    text to add to the error of a failed load, and to the stand-in's answers
LAB_UNPINNED  anything: real SGLang gets ordinary memory where it asks for pinned
LAB_CHATTER   a number of lines to log while loading
"""

from __future__ import annotations

import os
import sys
import threading
import time

FAULT = os.environ.get("LAB_FAULT")
REMARK = os.environ.get("LAB_REMARK", "")
HELD = "lab: loading is held"
SLOW_LOAD_SECONDS = 25
_LONG_PROMPT_TOKENS = 1000


def before_gate():
    if FAULT == "die_before_gate":
        raise RuntimeError("lab fault: NCCL error before the gate")


def while_loading():
    for line in range(int(os.environ.get("LAB_CHATTER", 0))):
        _log(f"lab: line {line} of chatter")
    while _exists("LAB_HOLD"):
        _log(HELD)
        time.sleep(0.5)
    if FAULT == "die_loading" or _exists("LAB_BROKEN"):
        raise RuntimeError(f"lab fault: CUDA out of memory{REMARK}")
    model = sys.argv[sys.argv.index("--model-path") + 1] if "--model-path" in sys.argv else ""
    if os.path.isfile(os.path.join(model, os.environ.get("LAB_BROKEN_MODEL", ""))):
        raise RuntimeError("lab fault: the weights are damaged")
    if FAULT == "hang_loading":
        threading.Event().wait()
    if FAULT == "load_slowly":
        for shard in range(1, SLOW_LOAD_SECONDS + 1):
            time.sleep(1)
            _log(f"Loading safetensors checkpoint shards: | {shard}/{SLOW_LOAD_SECONDS}")


def before_forward(tokens):
    if FAULT == "die_on_long_prompt" and tokens > _LONG_PROMPT_TOKENS:
        raise RuntimeError("lab fault: out of resource: shared memory")
    if _exists("LAB_THROTTLE"):
        time.sleep(0.2)


def is_sick():
    return _exists("LAB_SICK")


def babbles():
    return _exists("LAB_BABBLE")


def _exists(variable):
    return os.path.exists(os.environ.get(variable, ""))


def _log(line):
    print(line, file=sys.stderr, flush=True)
