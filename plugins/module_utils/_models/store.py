# SPDX-License-Identifier: GPL-3.0-or-later
"""A store is a folder of models under names of the operator's choice."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import _files
from .._errors import Refused
from .._report import Report
from .._values import is_hub_id, text
from . import download
from .hub import Hub
from .repository import Repository


def advance(request: Mapping[str, Any], *, check_mode: bool) -> dict[str, Any]:
    """Take one step towards having the model. `finished` says whether that was the last."""
    model, store, exclude = request["id"], Path(request["path"]), request["exclude"]
    revision = text(request["revision"], "revision") or "main"
    repository, link = Repository(store, model), _link(store, model, request["name"])
    if link.is_symlink() and Path(os.readlink(link)).parts[0] != repository.folder.name:
        raise Refused(f"{link} already stands for {os.readlink(link)}: give {model} another name, or remove the link")
    env = {**os.environ, **_token_variable(request["token"])}
    progress = download.survey(repository, revision, exclude)
    downloads = not (progress and progress.finished)
    if downloads and not check_mode:
        progress = download.step(Hub(request["python"], Report(), env=env, cwd="/"), model, revision, store, exclude)
    if not progress:
        return {"changed": True, "finished": True, "folder": str(link), "msg": f"{model}: would be downloaded"}
    # The link is relative, so that it holds wherever a container mounts the store.
    target = str(progress.snapshot.relative_to(store))
    links = not link.is_symlink() or os.readlink(link) != target
    if links and progress.finished and not check_mode:
        _files.link(link, target)
    return {
        "changed": downloads or links,
        "finished": progress.finished or check_mode,
        "folder": str(link),
        "commit": progress.snapshot.name,
        "size_bytes": progress.total,
        "msg": f"{model}: {progress}",
    }


def _token_variable(token: str | None) -> dict[str, str]:
    token = text(token, "token")
    # The client would quote it, escaped and so unmasked, in its complaint about the header.
    if not re.fullmatch(r"[!-~]*", token):
        raise Refused("token must be one word of printable ASCII")
    return {"HF_TOKEN": token} if token else {}


def _link(store: Path, model: str, name: str | None) -> Path:
    if not is_hub_id(model):
        raise Refused(f"id must be a Hugging Face id (owner/name), not {model!r}")
    if not store.is_absolute():
        raise Refused(f"path must be absolute, not {str(store)!r}")
    link = store / (name or model.partition("/")[2])
    if name and not re.fullmatch(r"\w[\w.@-]*", name):
        raise Refused(f"name must be a plain file name, not {name!r}")
    if link.exists() and not link.is_symlink():
        raise Refused(f"{link} exists and is not ours: give {model} another name")
    return link
