# SPDX-License-Identifier: GPL-3.0-or-later
"""A module starts a job from its own code."""

from __future__ import annotations

import os
import sys
import time
import zipfile
from collections.abc import Callable
from typing import Any

from .. import _files, _records
from .._commands import run
from .._digest import digest
from .._systemd import syntax
from . import job as jobs
from .job import Job

_JOBS_KEPT = 10
# After work that has ended in good order, the recovery step need not compile anything.
_MAIN = """\
import os, shutil, sys
if os.path.exists({request!r}):
    from {entry} import main
    main(*sys.argv[1:])
else:
    shutil.rmtree(sys.argv[0])
"""


def answer(entry: str, request: dict[str, Any], at_once: Callable[[], object], *, check_mode: bool) -> object:
    """Return what `at_once` can answer, or else name a job for the action plugin to follow."""
    while not (earlier := _unfinished(uncollected=not check_mode)):
        if result := at_once():
            return result
        if job := _launch(entry, request):
            # A short job then needs no second module.
            return {"job": job.name, **job.news(0, collect=True)}
    return {"job": earlier.name, "earlier": True, "same_request": earlier.started.read_text() == digest(request)}


def _unfinished(*, uncollected: bool) -> Job | None:
    """Find the job that still runs or, with `uncollected`, whose result nobody has seen."""
    job = jobs.latest()
    if job and ((job.request.exists() and jobs.busy()) or (uncollected and not job.collected.exists())):
        return job
    return None


def _launch(entry: str, request: dict[str, Any]) -> Job | None:
    """Run `main("work", NAME)` of the module `entry`, then `main("recover", NAME)` however that ended.

    Returns None if another job got there first.
    """
    jobs.RUNS.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _files.locked(jobs.RUNS):
        if _unfinished(uncollected=False):
            return None
        # The last job's recovery step may be a moment from exiting.
        while jobs.busy():
            time.sleep(0.05)
        _forget_old_jobs()
        return _start(entry, request)


def _start(entry: str, request: dict[str, Any]) -> Job:
    job = Job(jobs.new_name())
    try:
        # Downloads need the proxies and tokens of the task's environment.
        _records.write(job.request, {"request": request, "environment": dict(os.environ)})
        # Ansible's own archive of this module holds all the code, and none of the arguments.
        # It is unpacked because Python compiles each file of an archive twice.
        with zipfile.ZipFile(sys.modules[__name__].__spec__.loader.archive) as archive:  # type: ignore[union-attr]
            archive.extractall(job.code)
        (job.code / "__main__.py").write_text(_MAIN.format(entry=entry, request=str(job.request)))
        # The words are plain, since systemd 252 garbles a transient unit's semicolons when it reloads.
        python = [sys.executable, "-IB", str(job.code)]
        recover = " ".join(map(syntax.quoted, [*python, "recover", job.name]))
        # The recovery may have to load a model. Short of memory, the kernel should pick us, never a server.
        properties = [f"ExecStopPost={recover}", "TimeoutStopSec=infinity", "OOMScoreAdjust=500", "UMask=0022"]
        options = ["--quiet", "--collect", f"--unit={jobs.UNIT}", "--description=gpufleet.inference rollout"]
        job.started.write_text(digest(request))
        run(["systemd-run", *options, *(f"--property={each}" for each in properties), *python, "work", job.name])
    except BaseException:
        _files.remove(job.folder)
        raise
    return job


def _forget_old_jobs() -> None:
    kept = jobs.history()[-_JOBS_KEPT:]
    for job in (Job(folder.name) for folder in jobs.RUNS.iterdir()):
        _files.remove(job.request)
        _files.remove(job.code if job.name in kept else job.folder)
