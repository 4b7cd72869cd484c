# SPDX-License-Identifier: GPL-3.0-or-later
"""SGLang's log tells how far a start came, its first real error, and what to do about it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from .cures import STALL_CURES, cure_for, starved_pool

_ERROR_LENGTH, _MESSAGE_LENGTH = 900, 20_000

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
    r"|fatal error: Killed signal"
)
_BUILD = re.compile(r"(?i:ninja)|nvcc|ptxas|\b(?:gcc|g\+\+|cc)'|[Cc]ompilation failed|Error building extension")
_LINES_BEFORE = 200
_FRAME = re.compile(r'\s*File "(.+)", line (\d+)')
# Libraries append this advice to every error, whatever its cause.
_BOILERPLATE = re.compile(
    r"CUDA kernel errors might be|For debugging consider|Compile with `?TORCH_USE_CUDA_DSA|Search for `cuda"
    r"|Possible solutions:|\d\. (?:set|disable) |Open an issue on GitHub|Exception raised from|frame #\d"
)
_UNDERSTANDS = re.compile(
    r"is not eligible|could finish the model loading|ProxyError|GatedRepo|is not a local folder|Repo id must be"
    r"|does not recognize this architecture|Ninja build failed"
)
_STAMPED = re.compile(r"\[\d{4}-")
# systemd, torch and Python's own processes write between the lines of a message.
_OTHER_SPEAKER = re.compile(
    r"^\S+\.service: |^(?:Stopp|Start)(?:ed|ing) |^Failed to start |^(?:\[rank\d+\]:)?\[[WEI]\d|^Process \S+:$"
    r"|^Exception ignored|^INFO[: ]|^ERROR: "
)
_STOP_NOISE = ("KeyboardInterrupt", "asyncio.exceptions.CancelledError", "SystemExit")


@dataclass(frozen=True)
class Diagnosis:
    stage: str
    error: str
    cure: str
    # A Python error was raised in this file and line.
    place: str = ""


@dataclass
class _Finding:
    number: int
    text: str
    fatal: bool = False  # SGLang itself said that this ended it.
    place: str = ""
    # These are the whole message of the root error, and then that of each exception that wrapped it.
    messages: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.messages = [self.text]

    @property
    def cure(self) -> str:
        """A wrapper's advice is a guess, so only one that is known to have understood its cause is heard."""
        root, *wrappers = self.messages
        return cure_for(root) or cure_for("\n".join(filter(_UNDERSTANDS.search, wrappers)))

    @property
    def error(self) -> str:
        root, *wrappers = self.messages
        gist = root.partition("\n")[0].partition(": ")[2]
        # A wrapper that only repeats its cause adds nothing.
        news = [each.partition("\n")[0] for each in wrappers if not (gist and gist in each)][:1]
        return _shortened(root) + "".join(f"\nwhich led to {_shortened(each)}" for each in news)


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
    known = [finding for finding in real if finding.fatal or finding.cure]
    if first := next(iter(known or real or findings), None):
        if "address already in use" in first.text.lower() and stage == "ready":
            stage = "starting the HTTP server"  # The port's holder answered the warm-up.
        if compiler := _compiler_error(first, log):
            return Diagnosis(stage, compiler[:_ERROR_LENGTH], cure_for(f"{compiler}\nninja: build stopped"))
        return Diagnosis(stage, first.error, first.cure, first.place)
    return Diagnosis(stage, *starved_pool(log))


def stall_cure(lines: Iterable[str]) -> str:
    """Give advice for a start that went silent."""
    stage = _last_stage(list(_cleaned(lines)))
    return next((cure for start, cure in STALL_CURES if stage.startswith(start)), "")


def _compiler_error(finding: _Finding, log: list[str]) -> str | None:
    """A failed build's exception only names ninja. The cause follows it, among command lines of any length."""
    if not any(map(_BUILD.search, finding.messages)):
        return None
    # A compiler that writes to the log itself has spoken before the exception.
    lines = [*log[finding.number :], *reversed(log[max(0, finding.number - _LINES_BEFORE) : finding.number])]
    return next((line.strip() for line in lines if _COMPILER_ERROR.search(line)), None)


def _shortened(message: str) -> str:
    """Keep both ends, since NCCL and loaders of libraries name the cause last."""
    half = _ERROR_LENGTH // 2
    return message if len(message) <= _ERROR_LENGTH else f"{message[:half]} [...] {message[-half:]}"


def _cleaned(lines: Iterable[str]) -> Iterator[str]:
    for line in lines:
        # The arguments hold the keys, so nothing of that line goes any further.
        yield from ["server_args="] if "server_args=" in line else _ESCAPES.sub("", line).splitlines()


def _last_stage(log: list[str]) -> str:
    return next(filter(None, map(stage_of, reversed(log))), "starting Python")


def _findings(log: list[str]) -> list[_Finding]:
    """List the errors in order. A chain of tracebacks is one error: its root, in the context of the rest."""
    found: list[_Finding] = []
    # The lines that follow an exception are its message, until the log or another traceback speaks.
    current: _Finding | None = None
    in_traceback = in_message = chained = fatal = False
    place = ""
    for number, raw in enumerate(log):
        line, stamped = _PREFIX.sub("", raw).rstrip(), bool(_STAMPED.match(raw))
        if line.startswith(_CHAINED):
            chained, in_message = True, False
        elif _TRACEBACK in line:
            in_traceback, in_message, fatal = True, False, bool(_FATAL_TRACEBACK.search(line))
            if fatal and not chained:
                found.append(_Finding(number, line.partition(": Traceback")[0], fatal))
        elif in_traceback and (frame := _FRAME.match(line)):
            place = f"{frame[1]}, line {frame[2]}"
        elif in_traceback and not stamped and _EXCEPTION.match(line):
            if chained and current:
                current.messages.append(line)
            else:
                current = None if line.startswith(_STOP_NOISE) else _Finding(number, line, fatal, place)
                found += [current] if current else []
            in_traceback, in_message, chained, place = False, True, False, ""
        elif not line or _BOILERPLATE.match(line) or _HARMLESS.search(line):
            continue
        elif current and in_message and not stamped and not _OTHER_SPEAKER.search(line):
            if len(current.messages[-1]) < _MESSAGE_LENGTH:
                current.messages[-1] += f"\n{line}"
        elif not line.startswith(" ") and (_FATAL.search(line) or _GENERIC.search(line)):
            found.append(current := _Finding(number, line))
            in_message = not stamped and not _OTHER_SPEAKER.search(line)
        else:
            in_message = False
    return found
