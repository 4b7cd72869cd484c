# SPDX-License-Identifier: GPL-3.0-or-later
"""Records change their shape, and what release 0.1.0 has stored opens whole."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils import _files, _paths, _records
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._gateway import roster, settings
from ansible_collections.gpufleet.inference.plugins.module_utils._handover.journal import Journal, Stage
from ansible_collections.gpufleet.inference.plugins.module_utils._service.request import Action
from ansible_collections.gpufleet.inference.plugins.module_utils._service.revision import Revision
from ansible_collections.gpufleet.inference.plugins.module_utils._service.slots import Slot
from ansible_collections.gpufleet.inference.plugins.module_utils._service.store import Store

RECORDING = json.loads((Path(__file__).parents[2] / "releases/0.1.0-host.json").read_text())
TEXTS = {path: file["text"] for path, file in RECORDING["files"].items() if "text" in file}


@dataclass
class Pet:
    MIGRATIONS = (lambda old: {"names": [old["name"]]}, lambda old: {"names": [name.title() for name in old["names"]]})
    names: list[str]
    age: int = 0


@dataclass
class Home:
    pet: Pet | None


def read(kind, text, folder):
    (folder / "record.json").write_text(text)
    return _records.read(kind, folder / "record.json")


@pytest.mark.parametrize("stored", [{"name": "rex"}, {"format": 2, "names": ["rex"]}, {"format": 3, "names": ["Rex"]}])
def test_every_earlier_format_is_migrated_wherever_it_is_nested(stored, tmp_path):
    assert read(Pet, json.dumps({"format": 1, **stored}), tmp_path) == Pet(["Rex"])
    assert read(Home, json.dumps({"format": 1, "pet": stored}), tmp_path) == Home(Pet(["Rex"]))


def test_what_is_written_is_not_migrated_again(tmp_path):
    _records.write(tmp_path / "home.json", Home(Pet(["rex"])))
    assert _records.read(Home, tmp_path / "home.json") == Home(Pet(["rex"]))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('{"format": 4}', "has format 4, which a later release wrote"),
        ('{"format": 3, "names": [], "colour": 1}', "has the field colour, which a later release wrote"),
        *((text, "is damaged") for text in ("", "[]", "null", '{"format": 3}', '{"format": 1}', '{"format": "x"}')),
    ],
)
def test_a_record_that_cannot_be_read_is_named(text, complaint, tmp_path):
    with pytest.raises(Refused, match=f"record.json {complaint}"):
        read(Pet, text, tmp_path)


@pytest.mark.parametrize("path", [path for path in TEXTS if "/revisions/" in path])
def test_a_revision_of_0_1_0_loses_nothing(path, tmp_path):
    old, new = json.loads(TEXTS[path]), _records.encode(read(Revision, TEXTS[path], tmp_path))
    kept = old.keys() - {"format", "original", "checks"}
    assert new["checks"] == [check | {"by_chance": False} for check in old["checks"]]
    assert {name: new[name] for name in kept} == {name: old[name] for name in kept}
    assert new["committed_speed"] == next((check["value"] for check in old["checks"] if check["name"] == "speed"), None)
    for name, file in (old["original"] or {"files": {}})["files"].items():
        assert file.items() <= new["hand_written"]["files"][name].items()


@pytest.mark.parametrize("name", ["api", "llm"])
def test_a_revision_of_0_1_0_starts_its_server_as_it_did(name, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_paths, "SERVICES", tmp_path / "var/lib/gpufleet/sglang")
        for path, text in TEXTS.items():
            _files.write(tmp_path / path.lstrip("/"), text)
        store = Store.load(name)
        live = store.live()
    slot = Slot(name, store.slot, store.adopted)
    before, now = (set(text.splitlines()) for text in (TEXTS[str(slot.path)], slot.text(live)))
    assert {line.partition("=")[0] for line in before - now} == {"Description", "Alias"}
    added = [line for line in now - before if not line.startswith("Description=")]
    assert [line for line in added if "firewall.sh" not in line and "admin.env" not in line] == []


def test_a_handover_that_0_1_0_left_in_mid_swap_opens(tmp_path):
    journal = read(Journal, RECORDING["journal_in_mid_swap"], tmp_path)
    (move,) = journal.moves
    assert (journal.stage, move.action, move.history) == (Stage.SWAPPING, Action.RESTART, [1, 2, 3])
    assert (move.revision.port, move.policy.drain_timeout, move.old_slot.unit) == (30000, 120, "sglang-api.b.service")


def test_the_gateway_of_0_1_0_keeps_its_files_and_what_a_worker_has_failed(tmp_path, monkeypatch):
    files = read(settings.Settings, TEXTS["/var/lib/gpufleet/gateway/settings.json"], tmp_path).files()
    assert files == {path: TEXTS[str(path)] for path in files}
    monkeypatch.setattr(roster, "_RECORD", tmp_path / "roster.json")
    roster._RECORD.write_text(TEXTS["/var/lib/gpufleet/gateway/roster.json"].replace("[]", '["generation"]'))
    assert [member.failed_checks for member in roster.load().values()] == [["generation"]] * 2
