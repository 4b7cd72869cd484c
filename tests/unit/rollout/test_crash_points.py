# SPDX-License-Identifier: GPL-3.0-or-later
"""A handover fails at each of its file operations in turn, those of its commit and of its restore included."""

import errno
import itertools
import os
import shutil
from contextlib import suppress
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils import _files, _paths
from ansible_collections.gpufleet.inference.plugins.module_utils._checks.outcome import Outcome
from ansible_collections.gpufleet.inference.plugins.module_utils._handover import restore
from ansible_collections.gpufleet.inference.plugins.module_utils._plan.change import Change
from ansible_collections.gpufleet.inference.plugins.module_utils._report import Report
from ansible_collections.gpufleet.inference.plugins.module_utils._service import service, settings, snapshot
from ansible_collections.gpufleet.inference.plugins.module_utils._service.request import Operation
from ansible_collections.gpufleet.inference.plugins.module_utils._service.revision import HandWritten, SavedFile
from ansible_collections.gpufleet.inference.plugins.module_utils._service.slots import HAND_WRITTEN, slot_of
from ansible_collections.gpufleet.inference.plugins.module_utils._service.store import Store
from ansible_collections.gpufleet.inference.plugins.module_utils._systemd import control
from scratch_host import entry, with_revision

OPERATIONS = ("open", "fchmod", "fsync", "chown", "mkdir", "rmdir", "replace", "symlink", "unlink")
OLD, NEW = entry(args={"label": "old"}), entry(args={"label": "new"}, api_key="second-key")
ADOPTED = {"adopts": "llm.service", "api_key": None}
UNIT = "[Service]\nExecStart=/py -m sglang.launch_server --label old\n"


class Killed(BaseException):
    pass


class Fault:
    """The file operation of this number fails. After a kill, the process does nothing more at all."""

    def __init__(self, monkeypatch, number, kills):
        self.left, self.kills = number, kills
        for name in OPERATIONS:
            monkeypatch.setattr(os, name, self.guarded(getattr(os, name), 1))
        monkeypatch.setattr(control, "run", self.guarded(control.run, 0))

    def guarded(self, function, cost):
        def call(*arguments, **options):
            self.left -= cost
            if self.kills and self.left <= 0:
                raise Killed
            if cost and self.left == 0:
                raise OSError(errno.EIO, "Input/output error")
            return function(*arguments, **options)

        return call


def with_hand_written_unit(scratch):
    """Puts llm.service on the host, and observes it in the place of the adoption's code, which needs real systemd."""
    unit, link = _paths.UNITS / "llm.service", _paths.UNITS / "multi-user.target.wants/llm.service"
    _files.write(unit, UNIT)
    _files.link(link, str(unit))
    scratch.boot()

    def observe(going_back):
        host = snapshot.take(going_back=going_back)
        if "api" in host.deployed:
            return host
        running = service.parse(OLD | ADOPTED, {})
        config = settings.interpret(running, "/py", {}, {})
        saved = HandWritten({str(unit): SavedFile(text=UNIT), str(link): SavedFile(link=str(unit))}, False, {})
        live = replace(with_revision(Change(running, Store("api"), None, config=config)).revision, hand_written=saved)
        store = replace(
            host.store("api"), adopted=unit.name, history=[1], last_number=max(1, host.store("api").last_number)
        )
        slot = slot_of("api", HAND_WRITTEN, unit.name)
        old = snapshot.Deployment(store, live, slot, control.status(unit.name), {}, unrecorded=running)
        return snapshot.Snapshot({"api": store}, {"api": old})

    scratch.observe = observe


# What was deployed, what is asked for, and the label that serves before and after.
CASES = {
    "first": ([], NEW, Operation.APPLY, None, "new"),
    "change": ([OLD], NEW, Operation.APPLY, "old", "new"),
    "rollback": ([OLD, NEW], NEW, Operation.ROLLBACK, "new", "old"),
    "stop": ([OLD], OLD | {"state": "stopped"}, Operation.APPLY, "old", None),
    "remove": ([OLD], OLD | {"state": "absent"}, Operation.APPLY, "old", None),
    "update": ([OLD], OLD | {"drain_timeout": 7}, Operation.APPLY, "old", "old"),
    "adopt": ([], NEW | ADOPTED, Operation.APPLY, "old", "new"),
    "give back": ([NEW | ADOPTED], NEW | ADOPTED, Operation.ROLLBACK, "new", "old"),
}
FAILING = ("first", "change", "rollback", "adopt", "give back")


def serving(scratch):
    """The label of the one server that runs, after requiring that the host is in order."""
    assert len(scratch.running) <= 1
    label = next((label for label in ("old", "new") if f"--label {label}" in scratch.texts()), None)
    assert not _paths.HANDOVER.exists()
    assert [path for path in (scratch.root / "run").rglob("*") if not path.is_dir() and ".draft" not in path.name] == []
    assert list(_paths.UNITS.glob("sglang-api.?.service")) == []
    if old := snapshot.take().deployed.get("api"):
        assert not old.slot.public_path.is_symlink()
        assert not old.has_hand_edits
        assert old.slot.public_path.read_text() == old.slot.text(old.live)
        # A rollback takes its key from the store, which must never be behind the server.
        assert old.store.keys.get("api-key", []) >= old.slot.keys().get("api-key", [])
        assert (old.runs_its_revision and old.enabled) if label else old.held_back
    else:
        assert not (_paths.UNITS / "sglang-api.service").exists()
    before = scratch.texts()
    scratch.boot()
    assert ("--label" in scratch.texts(), f"--label {label}" in scratch.texts()) == (bool(before), bool(before))
    return label


@pytest.mark.parametrize("way", ["error", "kill", "power cut"])
@pytest.mark.parametrize(("case", "passes"), [*((case, True) for case in CASES), *((case, False) for case in FAILING)])
def test_the_host_ends_on_one_whole_revision(scratch, tmp_path, case, passes, way):
    deployed, wanted, operation, before, after = CASES[case]
    scratch.root.mkdir()
    if "adopts" in wanted:
        with_hand_written_unit(scratch)
    for each in deployed:
        assert not scratch.run(each).failed
    if not passes:
        scratch.checks = lambda texts, _: [
            Outcome("responsive", "failed" if f"--label {after}" in texts else "passed", "")
        ]
    shutil.copytree(scratch.root, tmp_path / "saved", symlinks=True)
    running, endings = dict(scratch.running), set()

    for number in itertools.count(1):
        shutil.rmtree(scratch.root)
        shutil.copytree(tmp_path / "saved", scratch.root, symlinks=True)
        scratch.running, scratch.aliases, result = dict(running), {}, None
        with pytest.MonkeyPatch.context() as patch, suppress(Killed):
            fault = Fault(patch, number, kills=way != "error")
            result = scratch.run(wanted, operation=operation)
        if way == "power cut":
            scratch.boot()
        restore.recover(Report())

        ending = serving(scratch)
        endings.add(ending)
        if result and way == "error" and before != after:
            assert ending == (after if any(each.done for each in result.services) else before), number
        if fault.left > 0:
            break
    assert number > 10
    # A hand-written unit has its name back before it is checked, so a boot brings it up for good.
    may_pass = passes or (case, way) == ("give back", "power cut")
    assert endings == ({before, after} if may_pass else {before})
