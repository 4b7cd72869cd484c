# SPDX-License-Identifier: GPL-3.0-or-later
"""SGLang's log tells how far a start came, its first real error, and what to do about it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .cures import STALL_CURES, cure_for, starved_pool

_ERROR_LENGTH = 600

_STAGES = (
    (r"server_args=", "importing"),
    (r"Init (?:parallel|torch distributed) begin|sglang is using nccl", "connecting the ranks"),
    (r"Init (?:parallel|torch distributed) ends", "preparing the model"),
    (r"Load weight begin", "loading weights"),
    (r"Load weight end", "allocating the KV pool"),
    (r"Cache is allocated|Memory pool end", "KV pool allocated"),
    (r"(?i:capture .*graph begin)", "capturing CUDA graphs"),
    (r"max_total_num_tokens=|Engine startup timings", "starting the HTTP server"),
    (r"Uvicorn running on", "warming up"),
    (r"fired up and ready to roll", "ready"),
)
_SHARDS = re.compile(r"(?:checkpoint|loading) shards:[^|]*\|(?:[^|]*\|)? *(\d+/\d+)")
_PREFIX = re.compile(r"^(?:\[rank\d+\]: ?)?(?:\[\d{4}-\d\d-\d\d [^\]]*\] ?)?")
_ESCAPES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_EXCEPTION = re.compile(r"(?:[A-Za-z_]\w*\.)*(?:[A-Z]\w*|(?<=\.)\w*error)(?::\s|:?$)")
_CHAINED = ("The above exception was the direct cause", "During handling of the above exception")
_TRACEBACK = "Traceback (most recent call last)"
_FATAL_TRACEBACK = re.compile(r"hit an exception|warmup error")
_HARMLESS = re.compile(
    r"server_args=|Ignore import error|Could not reserve|Warning: |PCIe-only GPUs|default MoE kernel config"
    r'|Setup Custom allreduce failed|^INFO: |^WARNING|HTTP/1\.1"'
)
_FATAL = re.compile(
    r"^\S+(?: serve)?: error: |^ERROR: |watchdog timeout|is not available in \d+ seconds|CUDA out of memory"
    r"|error while loading shared libraries|Fatal Python error|No module named|Assertion .* failed|Segmentation fault"
    r"|^(?:\w+\.)*\w*(?:Error|Exception): |Failed (?:at step|to locate executable)|OOM killer|oom-kill"
)
_GENERIC = re.compile(
    r"hit an exception|SIGQUIT received|Received sigquit|scheduler (?:died|is dead)|warmup error|^EOFError"
    r"|(?:crashed|terminated) with exit code|Main process exited, code=(?:killed|dumped)"
)
_COMPILER_ERROR = re.compile(
    r"^\S+: (?:fatal |catastrophic )?error(?: #\S+)?: |^(?:nvcc|ptxas) .*(?:fatal|error) +: |ld: cannot find"
)
_STOP_NOISE = ("KeyboardInterrupt", "asyncio.exceptions.CancelledError", "SystemExit")


@dataclass(frozen=True)
class Diagnosis:
    stage: str
    error: str
    cure: str


@dataclass
class _Finding:
    number: int
    text: str
    fatal: bool = False  # SGLang itself said that this ended it.
    context: str = ""  # This holds the rest of the message, and the exceptions that wrapped it.


def stage_of(line: str) -> str | None:
    if "server_args=" not in line and (counts := _SHARDS.findall(line)):
        return f"loading weights {counts[-1]}"
    return next((label for pattern, label in _STAGES if re.search(pattern, line)), None)


def diagnose(lines: Iterable[str]) -> Diagnosis:
    log = list(_cleaned(lines))
    stage = _last_stage(log)
    # An error that the start went on after was survived, unless it was another rank that went on.
    # "ready" is no such proof: a server whose port is taken says it too.
    progress = max((number for number, line in enumerate(log) if stage_of(line) not in (None, "ready")), default=-1)
    findings = [finding for finding in _findings(log) if finding.fatal or finding.number > progress]
    real = [finding for finding in findings if not _GENERIC.search(finding.text)]
    known = [finding for finding in real if finding.fatal or cure_for(finding.text + finding.context)]
    if first := next(iter(known or real or findings), None):
        if "address already in use" in first.text.lower() and stage == "ready":
            stage = "starting the HTTP server"  # The port's holder answered the warm-up.
        if compiler := _compiler_error(first, log):
            return Diagnosis(stage, compiler[:_ERROR_LENGTH], cure_for(f"{compiler}\nninja: build stopped"))
        return Diagnosis(stage, first.text[:_ERROR_LENGTH], cure_for(first.text + first.context))
    return Diagnosis(stage, *starved_pool(log))


def stall_cure(lines: Iterable[str]) -> str:
    """Give advice for a start that went silent."""
    stage = _last_stage(list(_cleaned(lines)))
    return next((cure for start, cure in STALL_CURES if stage.startswith(start)), "")


def _compiler_error(finding: _Finding, log: list[str]) -> str | None:
    """A failed build's exception only names ninja. The cause follows it, among command lines of any length."""
    if "ninja" not in f"{finding.text}{finding.context}".lower():
        return None
    return next((line.strip() for line in log[finding.number :] if _COMPILER_ERROR.search(line)), None)


def _cleaned(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        # The arguments hold the keys, so nothing of that line goes any further.
        yield from ["server_args="] if "server_args=" in line else _ESCAPES.sub("", line).splitlines()


def _last_stage(log: list[str]) -> str:
    return next(filter(None, map(stage_of, reversed(log))), "starting Python")


def _findings(log: list[str]) -> Iterator[_Finding]:
    """Yield each error in order. A chain of tracebacks is one error: its root, in the context of the rest."""
    current: _Finding | None = None
    in_traceback = chained = fatal = False
    for number, raw in enumerate(log):
        line = _PREFIX.sub("", raw).rstrip()
        stamped = raw.startswith("[2")
        if line.startswith(_CHAINED):
            chained = True
        elif _TRACEBACK in line:
            in_traceback = True
            fatal = bool(_FATAL_TRACEBACK.search(line))
            if fatal and not chained:
                yield _Finding(number, line.partition(": Traceback")[0], fatal)
        elif in_traceback and not stamped and _EXCEPTION.match(line):
            in_traceback = False
            if chained and current:
                current.context += f"\n{line}"
            elif not line.startswith(_STOP_NOISE):
                current = _Finding(number, line, fatal)
                yield current
            chained = False
        elif not line or line.startswith(" ") or _HARMLESS.search(line):
            continue
        elif _FATAL.search(line) or _GENERIC.search(line):
            current = _Finding(number, line)
            yield current
        elif stamped:
            current = None
        elif current and len(current.context) < _ERROR_LENGTH:
            current.context += f"\n{line}"
