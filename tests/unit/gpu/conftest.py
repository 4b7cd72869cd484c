# SPDX-License-Identifier: GPL-3.0-or-later
from __future__ import annotations

import os
from pathlib import Path

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._gpu import live
from fake_node import FakeNode


@pytest.fixture
def bare_node(tmp_path, monkeypatch):
    node = FakeNode(tmp_path)
    monkeypatch.setenv("PATH", f"{node.bin}:/usr/bin:/bin")
    monkeypatch.setattr(live, "_write", node.kernel_write)
    return node


@pytest.fixture
def node(bare_node):
    bare_node.eight_cards()
    return bare_node


@pytest.fixture
def samples():
    if "GPUFLEET_TEST_DATA" not in os.environ:
        pytest.skip("GPUFLEET_TEST_DATA is not set")
    return Path(os.environ["GPUFLEET_TEST_DATA"])


@pytest.fixture
def proxmox(node):
    node.proxmox()
    node.link("dev/null", "/dev/null")
