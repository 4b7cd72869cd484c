# SPDX-License-Identifier: GPL-3.0-or-later
"""What a rollout learns from a stand-in nvidia-smi, and what it keeps clear for a server."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._host import nvidia, processes
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang import resources
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang.gate import Gate


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def answer(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    nvidia._first_answer.cache_clear()
    yield answer
    nvidia._first_answer.cache_clear()


def test_a_host_without_nvidia_smi_has_no_gpus_and_no_trouble(nvidia_smi):
    assert (nvidia.gpus(), nvidia.trouble()) == ([], "")


@pytest.mark.parametrize("said", ["Failed to initialize NVML: Unknown Error", "No devices were found"])
def test_a_failing_nvidia_smi_is_not_read_as_no_gpus(nvidia_smi, said):
    nvidia_smi(f"echo {said}; exit 255")
    assert nvidia.trouble() == said


def test_gpus_in_exclusive_mode(nvidia_smi):
    nvidia_smi("printf '0, Default\\n1, Exclusive_Process\\n2, Exclusive_Process\\n'")
    assert nvidia.exclusive(["0", "1"]) == ["1"]


def test_the_gates_port_is_none_that_the_kernel_hands_out():
    first, last = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    if first <= 21000:
        pytest.skip("this machine hands out nearly every port")
    assert not [port for port in (Gate("127.0.0.1").port for _try in range(20)) if first <= port <= last]


def test_tritons_assembler_for_blackwell_counts_as_compiling(tmp_path):
    (tmp_path / "ptxas-blackwell").symlink_to("/bin/sh")
    script = "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; echo; read -r _"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([tmp_path / "ptxas-blackwell", "-c", script], **pipes) as assembler:
        assembler.stdout.readline()
        assert processes.work_of([assembler.pid]).compiling > 0


def test_scratch_files_are_one_users_and_spare_its_compile_cache(tmp_path, monkeypatch):
    for name, folder in (("SHARED_MEMORY", "shm"), ("_TEMPORARY", "temp")):
        monkeypatch.setattr(resources, name, tmp_path / folder)
        (tmp_path / folder).mkdir()
    for name in ("shm/sgl_shm_mq_9_0a1b2c3d", "temp/tmpsocket", "temp/torchinductor_user"):
        (tmp_path / name).touch()
    assert resources.scratch_files(os.getuid() + 1) == []
    assert {path.name for path in resources.scratch_files(os.getuid())} == {"sgl_shm_mq_9_0a1b2c3d", "tmpsocket"}
