# SPDX-License-Identifier: GPL-3.0-or-later
"""The store's logic, with a stand-in for Hugging Face's client. The scenario models_full uses the real one."""

import hashlib
import os
import shutil
from collections import namedtuple
from pathlib import Path

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Failure, Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._models import download, repository, store

MODEL = "org/model"
FOLDER = "models--org--model"


class StandInHub:
    def __init__(self):
        self.commit = "a" * 40
        self.files = {"config.json": b"{}", "model-1.safetensors": b"1" * 100, "model-2.safetensors": b"2" * 100}
        self.files |= {"onnx/model.onnx": b"3", "pytorch_model.bin": b"4"}
        self.fetched, self.garbled, self.offline = [], set(), False

    def checksum(self, name):
        data = self.files[name]
        git_blob = b"blob %d\0" % len(data) + data
        return hashlib.sha1(git_blob).hexdigest() if name.endswith(".json") else hashlib.sha256(data).hexdigest()

    def listing(self, model, revision):
        if self.offline:
            raise Failure("ConnectError")
        files = [
            {"name": name, "size": len(data), "checksum": self.checksum(name)} for name, data in self.files.items()
        ]
        return {"commit": self.commit, "files": files}

    def fetch(self, model, names, options, progress):
        if self.offline:
            raise Failure("ConnectError")
        commit, cache = (option.partition("=")[2] for option in options[:2])
        for name in names:
            blob, link = (
                Path(cache, FOLDER, "blobs", self.checksum(name)),
                Path(cache, FOLDER, "snapshots", commit, name),
            )
            for path in (blob, link):
                path.parent.mkdir(parents=True, exist_ok=True)
            blob.write_bytes(b"x" * 100 if name in self.garbled else self.files[name])
            link.unlink(missing_ok=True)
            link.symlink_to(blob)
            self.fetched.append(name)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    stand_in = StandInHub()
    monkeypatch.setattr(store, "Hub", lambda *arguments, **options: stand_in)
    monkeypatch.setattr(repository._paths, "STATE", tmp_path / "state")
    monkeypatch.setattr(download, "_SPARE_BYTES", 10)
    return stand_in


@pytest.fixture
def advance(hub, tmp_path):
    request = {"id": MODEL, "revision": "main", "path": str(tmp_path / "store"), "exclude": download.UNUSED}
    request |= dict.fromkeys(("name", "token", "python"))
    return lambda check_mode=False, **changes: store.advance(request | changes, check_mode=check_mode)


def test_second_run_needs_no_network_and_reads_nothing(hub, advance, tmp_path, monkeypatch):
    assert advance(check_mode=True)["changed"]
    assert not (tmp_path / "store").exists()
    assert advance()["changed"]
    assert sorted(os.listdir(tmp_path / "store/model")) == ["config.json", "model-1.safetensors", "model-2.safetensors"]
    hub.offline = True
    monkeypatch.setattr(repository, "hashlib", None)
    assert not advance()["changed"]
    assert download.cached(MODEL, hub.commit, tmp_path / "store") == (tmp_path / "store/model").resolve()
    assert download.locate(MODEL, "main", str(tmp_path / "store")).name == hub.commit


def test_interrupted_download_resumes_at_its_first_commit(hub, advance, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "_STEP_BYTES", 50)
    assert not advance()["finished"]
    assert download.cached(MODEL, None, tmp_path / "store") is None
    assert not (tmp_path / "store/model").exists()
    leftover = tmp_path / "store" / FOLDER / "blobs/abc.1234.incomplete"
    leftover.touch()
    hub.commit = "b" * 40
    result = advance()
    assert (result["finished"], result["commit"]) == (True, "a" * 40)
    assert hub.fetched == ["config.json", "model-1.safetensors", "model-2.safetensors"]
    assert not leftover.exists()


def test_damaged_file_is_fetched_again(hub, advance, tmp_path):
    advance()
    shard = tmp_path / "store/model/model-1.safetensors"
    shard.write_bytes(b"0" * 100)
    os.utime(shard, (1, 1))
    assert download.cached(MODEL, None, tmp_path / "store") is None
    assert advance()["changed"]
    assert hub.fetched[3:] == ["model-1.safetensors"]


def test_wrong_checksum_fails(hub, advance, tmp_path):
    hub.garbled = {"model-2.safetensors"}
    with pytest.raises(Failure, match=r"model-2\.safetensors .* does not match its checksum"):
        advance()
    assert download.cached(MODEL, None, tmp_path / "store") is None


def test_space_is_checked_first(hub, advance, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(205))
    with pytest.raises(Refused, match="are free"):
        advance()
    assert hub.fetched == []


def test_what_is_not_ours_is_left_alone(advance, tmp_path):
    (tmp_path / "store/model").mkdir(parents=True)
    (tmp_path / "store/other").symlink_to("/elsewhere")
    for name in ("model", "other", "../up"):
        with pytest.raises(Refused):
            advance(name=name)


def test_another_users_cache_gets_no_record_and_serves_offline(hub, tmp_path):
    cache = tmp_path / "theirs"
    (cache / FOLDER / "snapshots" / hub.commit).mkdir(parents=True)
    (cache / FOLDER / "refs").mkdir()
    (cache / FOLDER / "refs/main").write_text(hub.commit)
    hub.offline = True
    assert download.step(hub, MODEL, "main", cache, foreign=True).finished
    assert download.cached(MODEL, None, cache).name == hub.commit
    assert sorted(os.listdir(cache / FOLDER)) == ["refs", "snapshots"]


def test_half_a_download_by_another_tool_is_completed_when_the_network_is_back(hub, advance, tmp_path):
    repository = tmp_path / "store" / FOLDER
    (repository / "snapshots" / hub.commit).mkdir(parents=True)
    (repository / "snapshots" / hub.commit / "model-00001-of-00002.safetensors").touch()
    hub.offline = True
    with pytest.raises(Failure, match="in the cache is incomplete"):
        advance(revision=hub.commit)
    hub.offline = False
    assert advance(revision=hub.commit)["size_bytes"] == 202


def test_pytorch_weights_are_fetched_when_safetensors_are_excluded(hub, advance):
    advance(exclude=["onnx/*", " *.safetensors"])
    assert hub.fetched == ["config.json", "pytorch_model.bin"]


def test_token_loses_its_line_end_and_a_broken_one_is_not_quoted(hub, advance, monkeypatch):
    seen = []
    monkeypatch.setattr(store, "Hub", lambda *arguments, env, cwd: seen.append(env["HF_TOKEN"]) or hub)
    advance(token="hf_sesame\r\n")
    assert seen == ["hf_sesame"]
    with pytest.raises(Refused, match=r"^token must be one word of printable ASCII$"):
        advance(token="hf_ses\name")
