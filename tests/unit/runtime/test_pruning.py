# SPDX-License-Identifier: GPL-3.0-or-later
"""Hosts that share their runtimes."""

import threading

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils import _files, _paths
from ansible_collections.gpufleet.inference.plugins.module_utils._report import Report
from ansible_collections.gpufleet.inference.plugins.module_utils._runtime import build, prune, recipe
from ansible_collections.gpufleet.inference.plugins.module_utils._runtime.recipe import Recipe

OLD = Recipe("0.5.23")


@pytest.fixture(autouse=True)
def runtime(tmp_path, monkeypatch):
    monkeypatch.setattr(_paths, "SOFTWARE", tmp_path)
    monkeypatch.setattr(prune, "DOWNLOADS", tmp_path / "downloads")
    for module in (recipe, prune):
        monkeypatch.setattr(module, "RUNTIMES", tmp_path / "runtimes")
    (OLD.folder / build.USERS).mkdir(parents=True)
    OLD.manifest.touch()


@pytest.fixture
def become(monkeypatch):
    uname = build.os.uname()
    return lambda name: monkeypatch.setattr(build.os, "uname", lambda: type(uname)((uname[0], name, *uname[2:])))


def test_a_runtime_goes_with_the_last_host_that_used_it(become):
    for host in ("one", "two"):
        become(host)
        assert not build.ensure(OLD, Report())
    assert prune.prune([]) == prune.prune([], only=OLD.folder) == []
    become("one")
    assert prune.prune([OLD.python]) == []
    assert prune.prune([], check_mode=True) == [OLD.name]
    assert OLD.built()
    assert prune.prune([]) == [OLD.name]
    assert not OLD.folder.exists()


def test_a_runtime_of_0_1_0_on_a_mount_goes_only_when_asked(monkeypatch):
    (OLD.folder / build.USERS).rmdir()
    build.ensure(OLD, Report())
    monkeypatch.setattr(prune, "_is_on_a_mount", lambda: True)
    assert prune.prune([]) == []
    assert prune.prune([], only=OLD.folder, check_mode=True) == [OLD.name]
    monkeypatch.setattr(prune, "_is_on_a_mount", lambda: False)
    assert prune.prune([]) == [OLD.name]


def test_pruning_waits_for_a_build_and_spares_its_runtime(become):
    pruning = threading.Thread(target=prune.prune, args=([],))
    with _files.locked(_paths.SOFTWARE):
        pruning.start()
        pruning.join(0.2)
        assert pruning.is_alive()
        (OLD.folder / build.USERS / "the-builder").touch()
    pruning.join()
    assert OLD.built()
