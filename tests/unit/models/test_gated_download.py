# SPDX-License-Identifier: GPL-3.0-or-later
"""Hugging Face's real client, against a stand-in hub on loopback that masks a gated model's checksums."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Failure
from ansible_collections.gpufleet.inference.plugins.module_utils._models import download, store

COMMIT, TOKEN = "c" * 40, "hf_sesame"
FILES = {"model-1.safetensors": b"1" * 5000, "model-2.safetensors": b"2" * 5000}


class GatedHub(BaseHTTPRequestHandler):
    def do_GET(self):
        allowed = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        name = self.path.rpartition("/")[2]
        if "/tree/" in self.path:
            self.answer(200, json.dumps([self.entry(each, allowed) for each in FILES]).encode())
        elif self.path.startswith("/api/models/"):
            listing = {"id": "org/gated", "sha": COMMIT, "siblings": [{"rfilename": each} for each in FILES]}
            self.answer(200, json.dumps(listing).encode())
        elif allowed and name in FILES:
            self.answer(200, FILES[name], {"ETag": f'"{hashlib.sha256(FILES[name]).hexdigest()}"'})
        else:
            self.answer(401, b"", {"X-Error-Code": "GatedRepo"})

    do_HEAD = do_GET

    def entry(self, name, allowed):
        checksum = hashlib.sha256(FILES[name]).hexdigest() if allowed else "*" * 64
        large = {"oid": checksum, "size": len(FILES[name]), "pointerSize": 130}
        return {"type": "file", "path": name, "size": len(FILES[name]), "oid": "0" * 40, "lfs": large}

    def answer(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_arguments):
        pass


@pytest.fixture
def advance(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), GatedHub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for name in [name for name in os.environ if name.startswith("HF_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_DISABLE_UPDATE_CHECK", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    request = {"id": "org/gated", "revision": None, "path": str(tmp_path / "store"), "exclude": download.UNUSED}
    request |= {"name": None, "token": None, "python": sys.executable}
    yield lambda **changes: store.advance(request | changes, check_mode=False)
    server.shutdown()


def assert_downloads_with_the_token(advance, tmp_path):
    assert advance(token=TOKEN)["finished"]
    assert {path.name: path.read_bytes() for path in (tmp_path / "store/gated").iterdir()} == FILES
    assert len(list(tmp_path.glob("store/models--*/blobs/*"))) == len(FILES)


def test_a_gated_model_downloads_once_there_is_a_token(advance, tmp_path):
    with pytest.raises(Failure, match="token"):
        advance()
    assert_downloads_with_the_token(advance, tmp_path)


def test_what_an_earlier_try_without_a_token_has_stored_is_put_right(advance, tmp_path):
    client = [sys.executable, "-m", "huggingface_hub.cli.hf", "download", f"--cache-dir={tmp_path}/store", "org/gated"]
    assert subprocess.run(client, capture_output=True, check=False).returncode
    folder = tmp_path / "store/models--org--gated"
    assert "****" in (folder / f"trees/{COMMIT}.json").read_text()
    files = [{"name": name, "size": len(data), "checksum": "*" * 64} for name, data in FILES.items()]
    record = {"format": 1, "listings": {"main": {"commit": COMMIT, "files": files}}, "finished": {}, "stamps": {}}
    (folder / "verified.json").write_text(json.dumps(record))
    (folder / "blobs").mkdir(exist_ok=True)
    (folder / "blobs" / ("*" * 64)).write_bytes(b"2" * 5000)
    assert_downloads_with_the_token(advance, tmp_path)


def test_the_client_keeps_every_file_in_the_models_folder(advance, tmp_path):
    """It moves only files that came through Xet, which the stand-in cannot speak, so it is asked whether it would."""
    python = tmp_path / "python"
    ask = "from huggingface_hub.utils._shared_blobs import shared_blobs_enabled as on; print(on())"
    python.write_text(f'#!/bin/sh\n{sys.executable} -c "{ask}" >>{tmp_path}/shares\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    advance(token=TOKEN, python=str(python))
    assert set((tmp_path / "shares").read_text().split()) == {"False"}
    shutil.rmtree(tmp_path / "store/models--org--gated")
    assert not [path for path in (tmp_path / "store").rglob("*") if path.is_file() and path.stat().st_size > 1000]
